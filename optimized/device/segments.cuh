// Finds the segment of a packed array that holds an element, from the segments' start offsets.
// Offsets that are out of order give a wrong segment, but never one outside the range searched.
#pragma once

#include "optimized/device/thread.cuh"

namespace kvassay {

// The last of `count` segments that starts at or before `element`. A whole warp calls this with the
// same arguments, and narrows the range 32 times with each round of loads.
template <class Offsets>
__device__ int warp_find_segment(const Offsets& offsets, int count, int64_t element) {
  int first = 0;
  while (count > 1) {
    const int step = (count + kWarpSize - 1) / kWarpSize;
    const int probe = lane_in_warp() * step;
    const bool starts_before = probe < count && offsets[first + probe] <= element;
    const int skipped = max(__popc(__ballot_sync(kAllLanes, starts_before)) - 1, 0) * step;
    first += skipped;
    count = min(step, count - skipped);
  }
  return first;
}

// The same for one thread, among the segments from `first` to `last`.
template <class Offsets, class Index>
__device__ Index find_segment(const Offsets& offsets, Index first, Index last, int64_t element) {
  while (first < last) {
    const Index middle = last - (last - first) / 2;
    if (offsets[middle] <= element) {
      first = middle;
    } else {
      last = middle - 1;
    }
  }
  return first;
}

// The segments that hold the elements [begin, end) of a warp's tile.
struct SegmentRange {
  int first;
  int last;
};

// Finds several elements' segments in step, so that each round's loads are in flight together.
template <int kCount, class Offsets, class ElementAt>
__device__ void find_each_segment(const Offsets& offsets, SegmentRange range, ElementAt element_at,
                                  int (&segments)[kCount]) {
#pragma unroll
  for (int& segment : segments) segment = range.first;
  for (int left = range.last - range.first; left > 0; left /= 2) {
    const int step = left - left / 2;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (offsets[segments[i] + step] <= element_at(i)) segments[i] += step;
    }
  }
}

template <class Offsets>
__device__ SegmentRange warp_find_segments(const Offsets& offsets, int count, int64_t begin,
                                           int64_t end) {
  const int first = warp_find_segment(offsets, count, begin);
  if (offsets[first + 1] >= end) return {first, first};
  return {first, warp_find_segment(offsets, count, end - 1)};
}

}  // namespace kvassay
