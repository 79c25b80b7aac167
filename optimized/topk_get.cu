// Both tensors lie on the host. OpenMP's threads gather a long request, or the GPU if they are few.
#include <cstring>
#ifdef _OPENMP
#include <omp.h>
#endif

#include "optimized/device/launch.cuh"
#include "optimized/device/strided.cuh"
#include "optimized/device/thread.cuh"
#include "optimized/device/topk_rows.cuh"
#include "optimized/ops.h"

namespace kvassay {
namespace {

constexpr int kThreads = 256;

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

bool has_many_threads() {
#ifdef _OPENMP
  constexpr int kThreadsThatMatchTheBus = 4;
  return omp_get_max_threads() >= kThreadsThatMatchTheBus;
#else
  return false;
#endif
}

void gather_on_host(const TopkGetArgs& args, const std::vector<int64_t>& slots) {
  if (args.topk.is_empty()) return;
  const TopkRows from = TopkRows::of(args.host_buffer, args.host_buffer.data);
  const TopkRows to = TopkRows::of(args.topk, args.topk.data);
  const int64_t layers = args.topk.shape[1];
  const int64_t k = args.topk.shape[2];
  const bool whole_rows = has_contiguous_rows(args.host_buffer) && has_contiguous_rows(args.topk);
  const int64_t tokens = std::ssize(slots);
#ifdef _OPENMP
#pragma omp parallel for schedule(static) if (args.topk.element_count() >= kLeastGatheredCells)
#endif
  for (int64_t token = 0; token < tokens; ++token) {
    if (whole_rows) {
      std::memmove(to.at(token, 0, 0), from.at(slots[token], 0, 0), layers * k * sizeof(int32_t));
      continue;
    }
    for (int64_t cell = 0; cell < layers * k; ++cell) {
      *to.at(token, cell / k, cell % k) = *from.at(slots[token], cell / k, cell % k);
    }
  }
}

}  // namespace

LaunchInfo topk_get(const TopkGetArgs& args, const LaunchOptions& options) {
  // This waits for the stream, and so for the commits on it.
  const std::vector<int64_t> slots = check_and_read_slots(
      args, [&](const Tensor& list) { return read_integers(list, options.stream); });

  const CurrentDevice device(args.req_to_token.device);
  const bool prefers_device =
      args.topk.element_count() >= kLeastGatheredCells && !has_many_threads();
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
