// One block scans the requests. The rows of padding follow from the two totals, without a scan.
#include "optimized/device/block_sum.cuh"
#include "optimized/device/elements.cuh"
#include "optimized/device/launch.cuh"
#include "optimized/device/strided.cuh"
#include "optimized/device/thread.cuh"
#include "optimized/forward_ops.h"

namespace kvassay {
namespace {

// A thread takes up to this many neighbouring requests, so that one scan serves a long batch.
constexpr int kMostInARun = 4;

struct Params {
  __device__ void write_row(int64_t row, int64_t start, int64_t length) const {
    element_at<int32_t>(padded_lens.at(row)) = static_cast<int32_t>(length);
    element_at<int32_t>(starts.at(row)) = static_cast<int32_t>(start);
    element_at<int32_t>(offsets.at(row + 1)) = static_cast<int32_t>(start + length);
  }

  IntegerList lengths;   // [requests]
  Bytes<1> padded_lens;  // [rows]
  Bytes<1> offsets;      // [rows + 1]
  Bytes<1> starts;       // [rows]
  int64_t requests;
  int64_t rows;
  int64_t tier;
  int64_t cap;
  int run;
  bool pads_last_request;
  int32_t* status;
};

// Tokens as they are given, and after the cap.
struct Tokens {
  __device__ Tokens operator+(const Tokens& other) const {
    return {wrapping_add(given, other.given), wrapping_add(capped, other.capped)};
  }

  int64_t given;
  int64_t capped;
};

__device__ Tokens from_lane_below(const Tokens& tokens, int distance) {
  return {kvassay::from_lane_below(tokens.given, distance),
          kvassay::from_lane_below(tokens.capped, distance)};
}

__global__ void __launch_bounds__(kMostSummingThreads)
    layout_kernel(const __grid_constant__ Pending<Params> pending) {
  let_next_kernel_start();
  const Params& p = pending.wait();
  const auto threads = static_cast<int>(blockDim.x);
  if (thread_in_block() == 0) element_at<int32_t>(p.offsets.at(0)) = 0;
  Tokens total{};
  for (int64_t start = 0; start < p.requests; start += int64_t{threads} * p.run) {
    const int64_t first = start + int64_t{thread_in_block()} * p.run;
    const auto count = static_cast<int>(min(p.requests - first, int64_t{p.run}));
    int64_t lengths[kMostInARun];
#pragma unroll
    for (int i = 0; i < kMostInARun; ++i) lengths[i] = i < count ? p.lengths[first + i] : 0;
    Tokens own{};
#pragma unroll
    for (int64_t& length : lengths) {
      if (!in_range(length, p.tier + 1)) length = p.tier + 1;
      own = own + Tokens{length, min(length, p.cap)};
    }
    const Tokens so_far = block_running_sum(own, threads, total);
    if (so_far.given > p.tier) flag_bad_data(p.status);
    int64_t row_start = so_far.capped - own.capped;
#pragma unroll
    for (int i = 0; i < kMostInARun; ++i) {
      if (i >= count) break;
      const bool is_padded = p.pads_last_request && first + i == p.requests - 1;
      p.write_row(first + i, row_start,
                  min(lengths[i] + (is_padded ? p.tier - so_far.given : 0), p.cap));
      row_start += min(lengths[i], p.cap);
    }
  }

  const int64_t padding = p.rows - p.requests;
  if (thread_in_block() >= padding) return;
  const int64_t unused = max(p.tier - total.given, int64_t{0});
  const int64_t longer_rows = unused % padding;
  const int64_t shorter = min(unused / padding, p.cap);
  const int64_t longer = min(unused / padding + 1, p.cap);
  for (int64_t row = thread_in_block(); row < padding; row += threads) {
    const int64_t before = row * shorter + min(row, longer_rows) * (longer - shorter);
    p.write_row(p.requests + row, total.capped + before, row < longer_rows ? longer : shorter);
  }
}

}  // namespace

LaunchInfo verify_layout(const VerifyLayoutArgs& args, const LaunchOptions& options) {
  check(args);
  const std::string_view variant = choose_variant(options.variant, {{"block"}});
  const Params params{
      .lengths = IntegerList::of(args.verify_lens),
      .padded_lens = Bytes<1>::of(args.padded_lens),
      .offsets = Bytes<1>::of(args.qo_indptr),
      .starts = Bytes<1>::of(args.extend_start_loc),
      .requests = args.verify_lens.shape[0],
      .rows = args.rows(),
      .tier = args.tier(),
      .cap = args.cap.value_or(args.tier()),
      .run = static_cast<int>(std::clamp<int64_t>(
          ceil_div(args.verify_lens.shape[0], kMostSummingThreads), 1, kMostInARun)),
      .pads_last_request = args.padded_bs == args.verify_lens.shape[0],
      .status = data_or_null<int32_t>(args.status)};
  const int64_t warps =
      std::clamp<int64_t>(ceil_div(params.rows, kWarpSize), 1, kMostSummingThreads / kWarpSize);
  const CurrentDevice device(args.verify_lens.device);
  Kernel<Params>{layout_kernel, static_cast<int>(warps) * kWarpSize}.launch(1, options.stream,
                                                                            params);
  return {variant};
}

}  // namespace kvassay
