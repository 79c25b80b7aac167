// A thread copies one index.
#include "optimized/device/launch.cuh"
#include "optimized/device/thread.cuh"
#include "optimized/ops.h"
#include "optimized/topk/topk_rows.cuh"

namespace kvassay {
namespace {

constexpr int kThreads = 256;

struct Params {
  TopkRows buffer;
  int64_t layer;
  const void* indices;  // [cells / width, width]
  int64_t token_stride;
  int64_t index_stride;
  int64_t width;
  int64_t cells;
};

template <class Index>
__global__ void __launch_bounds__(kThreads)
    capture_kernel(const __grid_constant__ Pending<Params> pending) {
  const Params& p = pending.wait();
  const Team team = whole_grid();
  for (int64_t cell = team.thread(); cell < p.cells; cell += team.threads()) {
    const int64_t token = cell / p.width;
    const int64_t index = cell % p.width;
    const Index* from =
        static_cast<const Index*>(p.indices) + token * p.token_stride + index * p.index_stride;
    *p.buffer.at(token, p.layer, index) = static_cast<int32_t>(__ldg(from));
  }
}

}  // namespace

LaunchInfo topk_capture(const TopkCaptureArgs& args, const LaunchOptions& options) {
  check(args);
  const std::string_view variant = choose_variant(options.variant, {{"strided"}});
  const Tensor& indices = args.topk_indices;
  const Params params{.buffer = TopkRows::of(args.device_buffer, args.device_buffer.data),
                      .layer = args.layer_id,
                      .indices = indices.data,
                      .token_stride = indices.strides[0],
                      .index_stride = indices.strides[1],
                      .width = indices.shape[1],
                      .cells = indices.element_count()};
  const Kernel<Params> kernel{
      indices.dtype == DType::kInt32 ? capture_kernel<int32_t> : capture_kernel<int64_t>, kThreads};
  kernel.launch_over(params.cells, CurrentDevice(indices.device), options.stream, params);
  return {variant};
}

}  // namespace kvassay
