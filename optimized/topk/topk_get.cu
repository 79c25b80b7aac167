// Both tensors lie on the host. OpenMP's threads gather a long request. The GPU does if they are
// few, or if it is so long that they would only wait for memory.
#include <cstring>

#include "optimized/device/launch.cuh"
#include "optimized/device/strided.cuh"
#include "optimized/device/thread.cuh"
#include "optimized/ops.h"
#include "optimized/topk/host_threads.h"
#include "optimized/topk/topk_rows.cuh"

namespace kvassay {
namespace {

constexpr int kThreads = 256;
constexpr int kThreadsThatMatchTheBus = 4;
constexpr int64_t kMostCachedCells = 8 << 20;

struct Params {
  TopkRows from;
  TopkRows to;
  Strided<int32_t> slots;  // [packs / row_packs]
  int64_t slot_count;
  int64_t row_packs;
  int64_t packs;
};

__global__ void __launch_bounds__(kThreads)
    gather_kernel(const __grid_constant__ Pending<Params> pending) {
  const Params& p = pending.wait();
  const Team team = whole_grid();
  for (int64_t item = team.thread(); item < p.packs; item += team.threads()) {
    const int64_t token = item / p.row_packs;
    const int64_t pack = item % p.row_packs;
    // The slots have been checked, but another stream may have changed them since.
    const int64_t slot = p.slots[token];
    if (in_range(slot, p.slot_count)) p.to.packs(token)[pack] = p.from.packs(slot)[pack];
  }
}

bool has_contiguous_rows(Tensor tensor) {
  tensor.shape[0] = 1;
  return tensor.is_contiguous();
}

bool is_long(const TopkGetArgs& args) { return args.topk.element_count() >= kLeastGatheredCells; }

void gather_on_host(const TopkGetArgs& args, const std::vector<int64_t>& slots) {
  if (args.topk.is_empty()) return;
  const TopkRows from = TopkRows::of(args.host_buffer, args.host_buffer.data);
  const TopkRows to = TopkRows::of(args.topk, args.topk.data);
  const std::span<const int64_t> row = args.topk.extents().subspan(1);
  const bool whole_rows = has_contiguous_rows(args.host_buffer) && has_contiguous_rows(args.topk);
  const auto gather = [&](int64_t token, int64_t end) {
    for (; token < end; ++token) {
      if (whole_rows) {
        std::memmove(to.at(token, 0, 0), from.at(slots[token], 0, 0),
                     row[0] * row[1] * sizeof(int32_t));
        continue;
      }
      for (int64_t layer = 0; layer < row[0]; ++layer) {
        for (int64_t i = 0; i < row[1]; ++i)
          *to.at(token, layer, i) = *from.at(slots[token], layer, i);
      }
    }
  };
  is_long(args) ? share_among_threads(std::ssize(slots), gather) : gather(0, std::ssize(slots));
}

}  // namespace

LaunchInfo topk_get(const TopkGetArgs& args, const LaunchOptions& options) {
  // This waits for the stream, and so for the commits on it.
  const std::vector<int64_t> slots = check_and_read_slots(
      args, [&](const Tensor& list) { return read_integers(list, options.stream); });

  const CurrentDevice device(args.req_to_token.device);
  const bool prefers_device = args.topk.element_count() > kMostCachedCells ||
                              (is_long(args) && host_thread_count() < kThreadsThatMatchTheBus);
  void* from = device_address(args.host_buffer);
  void* to = device_address(args.topk);
  const bool fits = from != nullptr && to != nullptr && TopkRows::is_packed(args.host_buffer) &&
                    TopkRows::is_packed(args.topk);
  const std::string_view variant =
      choose_variant(options.variant, {{"device", fits, prefers_device}, {"host"}});
  if (variant == "host") {
    gather_on_host(args, slots);
    return {variant};
  }

  const Params params{.from = TopkRows::of(args.host_buffer, from),
                      .to = TopkRows::of(args.topk, to),
                      .slots = Strided<int32_t>::of(slot_list(args)),
                      .slot_count = args.host_buffer.shape[0],
                      .row_packs = args.topk.shape[1] * args.topk.shape[2] / TopkRows::kPackCells,
                      .packs = args.topk.element_count() / TopkRows::kPackCells};
  Kernel<Params>{gather_kernel, kThreads}.launch_over(params.packs, device, options.stream, params);
  check_cuda(cudaStreamSynchronize(options.stream), "cudaStreamSynchronize");
  return {variant};
}

}  // namespace kvassay
