// The shapes of the Hopper kernel. docs/performance.md has those that were slower.
#include "optimized/hopper/kernel.cuh"

namespace kvassay {
namespace {

using hopper::Shape;

struct Wide128 {
  static constexpr Shape kShape{
      .dims = 128, .consumers = 3, .keys = 80, .stages = 3, .query_stages = 2};
};
struct Wide256 {
  static constexpr Shape kShape{
      .dims = 256, .consumers = 2, .keys = 80, .stages = 2, .query_stages = 1, .overlaps = true};
};
struct Narrow64 {
  static constexpr Shape kShape{.dims = 64,
                                .consumers = 1,
                                .keys = 64,
                                .stages = 2,
                                .query_stages = 2,
                                .blocks = 4,
                                .keeps_products = false};
};
struct Narrow128 {
  static constexpr Shape kShape{
      .dims = 128, .consumers = 1, .keys = 64, .stages = 2, .query_stages = 2, .blocks = 2};
};
struct Narrow256 {
  static constexpr Shape kShape{
      .dims = 256, .consumers = 1, .keys = 64, .stages = 2, .query_stages = 2, .overlaps = true};
};

template <DType kDtype>
auto launcher_for(int64_t dims, bool is_wide) {
  using hopper::launch;
  if (is_wide) return dims <= 128 ? launch<kDtype, Wide128> : launch<kDtype, Wide256>;
  if (dims <= 64) return launch<kDtype, Narrow64>;
  return dims <= 128 ? launch<kDtype, Narrow128> : launch<kDtype, Narrow256>;
}

}  // namespace

void launch_hopper_attention(const AttentionProblem& problem, bool is_wide, uint32_t* counter,
                             const CurrentDevice& device, cudaStream_t stream) {
  const int64_t dims = std::max(problem.q.size, problem.v.size);
  const auto launch = problem.q.dtype == DType::kFloat16
                          ? launcher_for<DType::kFloat16>(dims, is_wide)
                          : launcher_for<DType::kBfloat16>(dims, is_wide);
  launch(problem, counter, device, stream);
}

}  // namespace kvassay
