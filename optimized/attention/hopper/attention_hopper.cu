// The shapes of the Hopper kernel. docs/performance.md has those that were slower.
#include "optimized/attention/hopper/kernel.cuh"

namespace kvassay {
namespace {

using hopper::Shape;

struct Wide64 {
  static constexpr Shape kShape{
      .dims = 64, .value_dims = 64, .consumers = 3, .keys = 128, .stages = 3, .query_stages = 2};
};
struct Wide80 {
  static constexpr Shape kShape{
      .dims = 80, .value_dims = 80, .consumers = 3, .keys = 112, .stages = 2, .query_stages = 2};
};
struct Wide128 {
  static constexpr Shape kShape{
      .dims = 128, .value_dims = 128, .consumers = 3, .keys = 80, .stages = 3, .query_stages = 2};
};
struct Wide192To128 {
  static constexpr Shape kShape{.dims = 192,
                                .value_dims = 128,
                                .consumers = 2,
                                .keys = 128,
                                .stages = 2,
                                .query_stages = 1,
                                .overlaps = true};
};
struct Wide256 {
  static constexpr Shape kShape{.dims = 256,
                                .value_dims = 256,
                                .consumers = 2,
                                .keys = 80,
                                .stages = 2,
                                .query_stages = 1,
                                .overlaps = true};
};
struct Medium128 {
  static constexpr Shape kShape{.dims = kMostMediumSize,
                                .value_dims = kMostMediumSize,
                                .consumers = 2,
                                .keys = 176,
                                .stages = 2,
                                .query_stages = 1,
                                .overlaps = true};
};
struct Narrow64 {
  static constexpr Shape kShape{.dims = 64,
                                .value_dims = 64,
                                .consumers = 1,
                                .keys = 64,
                                .stages = 2,
                                .query_stages = 2,
                                .blocks = 4,
                                .keeps_products = false};
};
struct Narrow128 {
  static constexpr Shape kShape{.dims = 128,
                                .value_dims = 128,
                                .consumers = 1,
                                .keys = 64,
                                .stages = 2,
                                .query_stages = 2,
                                .blocks = 2};
};
struct Narrow256 {
  static constexpr Shape kShape{.dims = 256,
                                .value_dims = 256,
                                .consumers = 1,
                                .keys = 64,
                                .stages = 2,
                                .query_stages = 2,
                                .overlaps = true};
};

template <DType kDtype>
auto launcher_for(const AttentionProblem& problem, TileWidth width) {
  using hopper::launch;
  const auto fits = [&](const Shape& shape) {
    return problem.q.size <= shape.dims && problem.v.size <= shape.value_dims;
  };
  if (width == TileWidth::kMedium && fits(Medium128::kShape)) return launch<kDtype, Medium128>;
  if (width == TileWidth::kNarrow) {
    if (fits(Narrow64::kShape)) return launch<kDtype, Narrow64>;
    return fits(Narrow128::kShape) ? launch<kDtype, Narrow128> : launch<kDtype, Narrow256>;
  }
  if (fits(Wide64::kShape)) return launch<kDtype, Wide64>;
  if (fits(Wide80::kShape)) return launch<kDtype, Wide80>;
  if (fits(Wide128::kShape)) return launch<kDtype, Wide128>;
  return fits(Wide192To128::kShape) ? launch<kDtype, Wide192To128> : launch<kDtype, Wide256>;
}

}  // namespace

bool launch_hopper_attention(const AttentionProblem& problem, TileWidth width,
                             const Sharing& sharing, const CurrentDevice& device,
                             cudaStream_t stream) {
  const auto launch = problem.q.dtype == DType::kFloat16
                          ? launcher_for<DType::kFloat16>(problem, width)
                          : launcher_for<DType::kBfloat16>(problem, width);
  return launch(problem, sharing, device, stream);
}

}  // namespace kvassay
