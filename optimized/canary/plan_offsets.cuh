// The first stage of a plan: running sums over the requests, seeds and totals. A thread takes a
// request.
#pragma once

#include "core/ops/plan_offsets.h"
#include "optimized/device/block_sum.cuh"
#include "optimized/device/table.cuh"
#include "optimized/device/thread.cuh"
#include "optimized/runtime.h"

namespace kvassay {

inline constexpr int kPlanThreads = kMostSummingThreads;
// The most requests that one block scans. More are cut into chunks of a request for each thread.
inline constexpr int kOneBlockRequests = 1024;

struct Request {
  __device__ int64_t entries() const { return prefix - start; }

  int64_t row;
  int64_t start;  // Positions [start, prefix) are verified.
  int64_t prefix;
};

struct BatchParams {
  __device__ Request request(int index) const {
    const int64_t row = __ldg(rows + index);
    const int64_t length = max(__ldg(prefix_lens + index), int64_t{0});
    const int64_t prefix = row == 0 ? 0 : length;
    return {row, prefix - min(prefix, window), prefix};
  }

  // These two give -1, and set `bad`, for a cell that does not exist.
  __device__ int64_t full_slot(int64_t row, int64_t position, bool& bad) const {
    const bool exists = slots.holds(row, position);
    bad |= !exists;
    return exists ? __ldg(slots.at(row, position)) : -1;
  }
  __device__ int64_t translate(int64_t slot, bool& bad) const {
    if (mapping == nullptr || slot < 0) return slot;
    bad |= slot >= mapping_length;
    return slot < mapping_length ? __ldg(mapping + slot) : -1;
  }

  int size;
  const int64_t* rows;         // [size]; 0 is padding
  const int64_t* prefix_lens;  // [size]
  const int64_t* extend_lens;  // [size]
  Table slots;
  const int64_t* mapping;  // [mapping_length], or null
  int64_t mapping_length;
  int64_t window;  // Positive; the largest int64 for none.
};

struct Sums {
  int64_t verify;
  int64_t write;
};

struct OffsetsParams {
  BatchParams batch;
  int32_t verify_capacity;
  int64_t* verify_offsets;  // [size + 1], or null if nobody needs them
  int64_t* write_offsets;   // [size + 1]
  int64_t* seeds;           // [size]
  int32_t* verify_num_valid;
  int32_t* verify_enable;
  int32_t* write_num_valid;
  Sums* chunk_sums;  // [chunks - 1], from the workspace
  int32_t* status;
};

// Sums stop just past the contract's limit. That keeps addition associative and free of overflow.
inline constexpr int64_t kLargestSum = int64_t{1} << 62;

__device__ inline int64_t capped_add(int64_t a, int64_t b) {
  const uint64_t sum = static_cast<uint64_t>(a) + static_cast<uint64_t>(b);
  return static_cast<int64_t>(min(sum, static_cast<uint64_t>(kLargestSum + 1)));
}

__device__ inline Sums operator+(Sums a, Sums b) {
  return {capped_add(a.verify, b.verify), capped_add(a.write, b.write)};
}

__device__ inline Sums from_lane_below(Sums sums, int distance) {
  return {from_lane_below(sums.verify, distance), from_lane_below(sums.write, distance)};
}

struct RequestWork {
  Request request;
  int64_t new_tokens;
};

__device__ inline RequestWork load_work(const BatchParams& batch, int index) {
  const Request request = batch.request(index);
  const int64_t length = max(__ldg(batch.extend_lens + index), int64_t{0});
  return {request, request.row == 0 ? 0 : length};
}

// Writes the outputs of the requests [begin, end), given the sums of all before them.
__device__ inline void write_offsets(const OffsetsParams& p, int begin, int end, Sums sums) {
  bool bad = false;
  for (int first = begin; first < end; first += kPlanThreads) {
    const int index = first + thread_in_block();
    const int live = min(end - first, kPlanThreads);
    const auto [request, new_tokens] = index < end ? load_work(p.batch, index) : RequestWork{};
    const bool has_seed = request.prefix > 0 && new_tokens > 0;
    const int64_t seed = has_seed ? p.batch.full_slot(request.row, request.prefix - 1, bad) : -1;
    const Sums ends = block_running_sum(Sums{request.entries(), new_tokens}, live, sums);
    if (index < end) {
      if (p.verify_offsets != nullptr) p.verify_offsets[index + 1] = ends.verify;
      p.write_offsets[index + 1] = ends.write;
      p.seeds[index] = p.batch.translate(seed, bad);
    }
  }

  if (thread_in_block() == 0 && end == p.batch.size) {
    if (p.verify_offsets != nullptr) p.verify_offsets[0] = 0;
    p.write_offsets[0] = 0;
    *p.verify_num_valid = static_cast<int32_t>(min(sums.verify, int64_t{p.verify_capacity}));
    *p.verify_enable = sums.verify <= p.verify_capacity ? 1 : 0;
    *p.write_num_valid = p.batch.size;
    bad |= sums.verify > kLargestSum || sums.write > kLargestSum;
  }
  if (bad) flag_bad_data(p.status);
}

// The batch size of a call whose rules have not been checked yet, cut to what they allow.
int64_t plausible_batch_size(const PlanBatch& batch);
int64_t chunk_sums_bytes(int64_t batch_size);

// Without chunk_sums, which the caller places in the workspace.
OffsetsParams make_offsets_params(const PlanOffsetsArgs& args);
void launch_offsets(const OffsetsParams& params, cudaStream_t stream);

}  // namespace kvassay
