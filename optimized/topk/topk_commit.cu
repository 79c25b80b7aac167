// The GPU writes straight into the pinned host rows. Neighbouring threads write neighbouring cells,
// so that a row crosses the bus in a few long bursts. Bulk stores are no faster, and packing the
// rows for the CPU to scatter takes four times as long.
#include "optimized/device/launch.cuh"
#include "optimized/device/strided.cuh"
#include "optimized/device/thread.cuh"
#include "optimized/ops.h"
#include "optimized/topk/topk_rows.cuh"

namespace kvassay {
namespace {

constexpr int kThreads = 128;

struct Params {
  TopkRows from;
  TopkRows to;
  Strided<int64_t> slots;  // [tokens]; negative is skipped
  int64_t tokens;
  int64_t slot_count;
  int64_t k;
  int64_t row_pieces;  // Cells, or packs of them.
  int32_t* status;
};

template <bool kPacked>
__global__ void __launch_bounds__(kThreads)
    commit_kernel(const __grid_constant__ Pending<Params> pending) {
  const Params& p = pending.wait();
  const Team team = whole_grid();
  for (int64_t item = team.thread(); item < p.tokens * p.row_pieces; item += team.threads()) {
    const int64_t token = item / p.row_pieces;
    const int64_t piece = item % p.row_pieces;
    const int64_t slot = p.slots[token];
    // The cells arrive together with the slot.
    constexpr int kCells = kPacked ? TopkRows::kPackCells : 1;
    const int64_t layer = piece * kCells / p.k;
    const int64_t index = piece * kCells % p.k;
    int32_t cells[kCells];
    const int32_t* from = p.from.at(token, layer, 0);
    int64_t column = index;
#pragma unroll
    for (int32_t& cell : cells) {
      if (column == p.k) {
        column = 0;
        from += p.from.layer_stride;
      }
      cell = __ldg(from + column++ * p.from.index_stride);
    }
    if (!in_range(slot, p.slot_count)) continue;
    if constexpr (kPacked) {
      p.to.packs(slot)[piece] = make_int4(cells[0], cells[1], cells[2], cells[3]);
    } else {
      *p.to.at(slot, layer, index) = cells[0];
    }
  }
  for (int64_t token = team.thread(); token < p.tokens; token += team.threads()) {
    if (p.slots[token] >= p.slot_count) flag_bad_data(p.status);
  }
}

}  // namespace

LaunchInfo topk_commit(const TopkCommitArgs& args, const LaunchOptions& options) {
  check(args);
  const Tensor& host = args.host_buffer;
  const std::string_view variant =
      choose_variant(options.variant, {{"packed", TopkRows::is_packed(host)}, {"strided"}});
  const CurrentDevice device(args.device_buffer.device);
  void* host_rows = device_address(host);
  if (host_rows == nullptr && !host.is_empty()) {
    throw std::invalid_argument(
        "topk_commit: host_buffer must be pinned, with cudaMallocHost or cudaHostRegister");
  }

  const bool packed = variant == "packed";
  const int64_t row_cells = host.is_empty() ? 0 : host.shape[1] * host.shape[2];
  const Params params{.from = TopkRows::of(args.device_buffer, args.device_buffer.data),
                      .to = TopkRows::of(host, host_rows),
                      .slots = Strided<int64_t>::of(args.out_cache_loc),
                      .tokens = args.out_cache_loc.shape[0],
                      .slot_count = host.shape[0],
                      .k = host.shape[2],
                      .row_pieces = packed ? row_cells / TopkRows::kPackCells : row_cells,
                      .status = data_or_null<int32_t>(args.status)};
  const Kernel<Params> kernel{packed ? commit_kernel<true> : commit_kernel<false>, kThreads};
  kernel.launch_over(params.tokens * std::max<int64_t>(params.row_pieces, 1), device,
                     options.stream, params);
  return {variant};
}

}  // namespace kvassay
