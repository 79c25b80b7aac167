// The shapes of the Hopper kernel for paged calls. None has three consumers, which would leave the
// producer too few registers to gather rows.
#include "optimized/attention/hopper/kernel.cuh"

namespace kvassay {
namespace {

using hopper::Shape;

struct Wide64 {
  static constexpr Shape kShape{.dims = 64,
                                .value_dims = 64,
                                .consumers = 2,
                                .keys = 128,
                                .stages = 4,
                                .query_stages = 2,
                                .overlaps = true,
                                .is_paged = true};
};
struct Wide128 {
  static constexpr Shape kShape{.dims = 128,
                                .value_dims = 128,
                                .consumers = 2,
                                .keys = 128,
                                .stages = 3,
                                .query_stages = 1,
                                .overlaps = true,
                                .is_paged = true};
};
struct Wide256 {
  static constexpr Shape kShape{.dims = 256,
                                .value_dims = 256,
                                .consumers = 2,
                                .keys = 64,
                                .stages = 2,
                                .query_stages = 1,
                                .overlaps = true,
                                .is_paged = true};
};
struct Narrow128 {
  static constexpr Shape kShape{.dims = 128,
                                .value_dims = 128,
                                .consumers = 1,
                                .keys = 64,
                                .stages = 2,
                                .query_stages = 2,
                                .blocks = 2,
                                .is_paged = true};
};
struct Latent {
  static constexpr Shape kShape{.dims = kMostRotarySize + kMostLatentSize,
                                .value_dims = kMostLatentSize / 2,
                                .consumers = 2,
                                .keys = 64,
                                .stages = 2,
                                .query_stages = 1,
                                .is_paged = true,
                                .is_latent = true};
};

template <DType kDtype>
auto launcher_for(const AttentionProblem& problem, TileWidth width) {
  using hopper::launch;
  const int64_t size = std::max(problem.q.size, problem.v.size);
  if (problem.qv.size > 0) return launch<kDtype, Latent>;
  if (size > Wide128::kShape.dims) return launch<kDtype, Wide256>;
  if (width == TileWidth::kNarrow) return launch<kDtype, Narrow128>;
  return size <= Wide64::kShape.dims ? launch<kDtype, Wide64> : launch<kDtype, Wide128>;
}

}  // namespace

bool launch_paged_hopper_attention(const AttentionProblem& problem, TileWidth width,
                                   const Sharing& sharing, const CurrentDevice& device,
                                   cudaStream_t stream) {
  const auto launch = problem.out.dtype == DType::kFloat16
                          ? launcher_for<DType::kFloat16>(problem, width)
                          : launcher_for<DType::kBfloat16>(problem, width);
  return launch(problem, sharing, device, stream);
}

}  // namespace kvassay
