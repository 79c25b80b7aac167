// A warp owns a tile of consecutive tokens, whatever requests they belong to, so ragged batches
// load the card evenly. It loads its tokens first, and searches the offsets while they arrive.
#include "optimized/device/launch.cuh"
#include "optimized/device/segments.cuh"
#include "optimized/device/strided.cuh"
#include "optimized/ops.h"

namespace kvassay {
namespace {

constexpr int kThreads = 256;
constexpr int kTokensPerLane = 8;
constexpr int kTileTokens = kTokensPerLane * kWarpSize;

struct Params {
  Strided<int64_t> tokens;   // [total]
  Strided<int64_t> offsets;  // [batch + 1]
  Strided<int64_t> rows;     // [batch]
  int64_t total;
  int batch;
  int32_t* pool;  // [pool_rows, pool_cols]
  int64_t pool_rows;
  int64_t pool_cols;
  int64_t row_stride;
  int64_t col_stride;
  int32_t* status;
};

// A lane's share of a tile: runs of kRun consecutive tokens, interleaved with the other lanes'.
template <int kRun>
struct LaneTokens {
  static __device__ int place_in_tile(int index) {
    return (index / kRun * kWarpSize + lane_in_warp()) * kRun + index % kRun;
  }

  int32_t values[kTokensPerLane];
};

template <int kRun>
__device__ LaneTokens<kRun> load_tile(const Params& p, int64_t begin, int count) {
  LaneTokens<kRun> tokens{};
  if (kRun == 2 && count == kTileTokens) {
    const auto* pairs = reinterpret_cast<const longlong2*>(p.tokens.data + begin);
#pragma unroll
    for (int i = 0; i < kTokensPerLane; i += 2) {
      const longlong2 pair = __ldcs(pairs + tokens.place_in_tile(i) / 2);
      tokens.values[i] = static_cast<int32_t>(pair.x);
      tokens.values[i + 1] = static_cast<int32_t>(pair.y);
    }
    return tokens;
  }
#pragma unroll
  for (int i = 0; i < kTokensPerLane; ++i) {
    const int place = tokens.place_in_tile(i);
    if (place < count) tokens.values[i] = static_cast<int32_t>(p.tokens[begin + place]);
  }
  return tokens;
}

template <int kRun>
__device__ void store_in_one_row(const Params& p, const LaneTokens<kRun>& tokens, int request,
                                 int64_t begin, int count) {
  const int64_t row = p.rows[request];
  const int64_t first_col = wrapping_subtract(begin, p.offsets[request]);
  if (!in_range(row, p.pool_rows) || !in_range(first_col, p.pool_cols)) return;
  const int kept = static_cast<int>(min(int64_t{count}, p.pool_cols - first_col));
  int32_t* target = p.pool + row * p.row_stride + first_col * p.col_stride;

  if (kRun == 2 && kept == kTileTokens && p.col_stride == 1 &&
      reinterpret_cast<uintptr_t>(target) % sizeof(int2) == 0) {
#pragma unroll
    for (int i = 0; i < kTokensPerLane; i += 2) {
      *reinterpret_cast<int2*>(target + tokens.place_in_tile(i)) =
          make_int2(tokens.values[i], tokens.values[i + 1]);
    }
    return;
  }
#pragma unroll
  for (int i = 0; i < kTokensPerLane; ++i) {
    const int place = tokens.place_in_tile(i);
    if (place < kept) target[place * p.col_stride] = tokens.values[i];
  }
}

template <int kRun>
__device__ void store_in_many_rows(const Params& p, const LaneTokens<kRun>& tokens,
                                   SegmentRange range, int64_t begin, int count) {
  const auto token_at = [&](int i) { return begin + tokens.place_in_tile(i); };
  int requests[kTokensPerLane];
  find_each_segment(p.offsets, range, token_at, requests);
  int64_t rows[kTokensPerLane];
  int64_t cols[kTokensPerLane];
#pragma unroll
  for (int i = 0; i < kTokensPerLane; ++i) {
    rows[i] = p.rows[requests[i]];
    cols[i] = wrapping_subtract(token_at(i), p.offsets[requests[i]]);
  }
#pragma unroll
  for (int i = 0; i < kTokensPerLane; ++i) {
    if (tokens.place_in_tile(i) < count && in_range(rows[i], p.pool_rows) &&
        in_range(cols[i], p.pool_cols)) {
      p.pool[rows[i] * p.row_stride + cols[i] * p.col_stride] = tokens.values[i];
    }
  }
}

__device__ void check_requests(const Params& p, Team team) {
  if (team.thread() == 0 && (p.offsets[0] != 0 || p.offsets[p.batch] != p.total)) {
    flag_bad_data(p.status);
  }
  for (int64_t request = team.thread(); request < p.batch; request += team.threads()) {
    const int64_t begin = p.offsets[request];
    const int64_t end = p.offsets[request + 1];
    const int64_t row = p.rows[request];
    if (end < begin || (end > begin && !in_range(row, p.pool_rows))) flag_bad_data(p.status);
  }
}

template <int kRun>
__global__ void __launch_bounds__(kThreads, 4)
    scatter_kernel(const __grid_constant__ Pending<Params> pending) {
  const Params& p = pending.wait();
  const Team team = whole_grid();
  const int64_t total = p.batch > 0 ? p.total : 0;
  for (int64_t begin = team.warp() * kTileTokens; begin < total;
       begin += team.warps() * kTileTokens) {
    const int count = static_cast<int>(min(int64_t{kTileTokens}, total - begin));
    const LaneTokens<kRun> tokens = load_tile<kRun>(p, begin, count);
    const SegmentRange requests = warp_find_segments(p.offsets, p.batch, begin, begin + count);
    if (requests.first == requests.last) {
      store_in_one_row(p, tokens, requests.first, begin, count);
    } else {
      store_in_many_rows(p, tokens, requests, begin, count);
    }
  }
  check_requests(p, team);
}

}  // namespace

LaunchInfo scatter_req_token_ids(const ScatterArgs& args, const LaunchOptions& options) {
  check(args);
  const bool can_pair =
      args.flat_in.is_contiguous() && args.flat_in.address() % sizeof(longlong2) == 0;
  const std::string_view variant =
      choose_variant(options.variant, {{"paired", can_pair}, {"strided"}});

  const Params params{.tokens = Strided<int64_t>::of(args.flat_in),
                      .offsets = Strided<int64_t>::of(args.offsets),
                      .rows = Strided<int64_t>::of(args.req_pool_indices),
                      .total = args.flat_in.shape[0],
                      .batch = static_cast<int>(args.req_pool_indices.shape[0]),
                      .pool = args.pool_out.as<int32_t>(),
                      .pool_rows = args.pool_out.shape[0],
                      .pool_cols = args.pool_out.shape[1],
                      .row_stride = args.pool_out.strides[0],
                      .col_stride = args.pool_out.strides[1],
                      .status = data_or_null<int32_t>(args.status)};
  const CurrentDevice device(args.flat_in.device);
  const Kernel<Params> kernel{variant == "paired" ? scatter_kernel<2> : scatter_kernel<1>,
                              kThreads};
  // A small call spreads over the card, with few busy warps in each block.
  constexpr int kBusyWarps = 4;
  const int64_t wanted = std::max(ceil_div(params.total, kBusyWarps * kTileTokens),
                                  ceil_div(int64_t{params.batch} + 1, kThreads));
  kernel.launch(std::min(wanted, kernel.resident_blocks(device)), options.stream, params);
  return {variant};
}

}  // namespace kvassay
