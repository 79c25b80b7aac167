// Launches the Hopper kernel for packed calls.
#include <array>

#include "optimized/attention/hopper/kernel.cuh"
#include "optimized/attention/hopper/packed_shapes.cuh"
#include "optimized/attention/hopper/tile_width.cuh"

namespace kvassay {
namespace {

using hopper::Shape;

// Gives false if the driver refuses to describe the tensors to the copy engine.
template <DType kDtype, class Named>
bool launch(const AttentionProblem& p, const Sharing& sharing, const CurrentDevice& device,
            cudaStream_t stream) {
  using hopper::TokenMap;
  constexpr Shape kShape = Named::kShape;
  const auto kernel = hopper::prepared_kernel<kDtype, Named>();
  const TensorCoreCall call = TensorCoreCall::of(p, packed_tiling(p, kShape.consumers, kShape.keys),
                                                 sharing, kernel.resident_blocks(device), device);
  const auto q = TokenMap::of(p.q, p.query_count, p.kv_heads * p.group, call.tiling.group_tokens,
                              call.tiling.tile_heads);
  const auto k = TokenMap::of(p.k, p.key_count, p.kv_heads, kShape.keys, 1);
  const auto v = TokenMap::of(p.v, p.key_count, p.kv_heads, kShape.keys, 1);
  if (!q || !k || !v) return false;
  call.launch(stream, [&](int blocks) { kernel.launch(blocks, stream, {*q, *k, *v, call}); });
  return true;
}

template <DType kDtype>
auto launcher_for(const AttentionProblem& problem, TileWidth width, bool may_split) {
  using namespace hopper::packed;
  const auto launcher =
      std::apply([](auto... kernels) { return std::array{&launch<kDtype, decltype(kernels)>...}; },
                 Kernels{})
          .at(kernel_for(problem, width));
  return launcher == launch<kDtype, Narrow64> && !may_split ? launch<kDtype, UnsplitNarrow64>
                                                            : launcher;
}

}  // namespace

bool launch_hopper_attention(const AttentionProblem& problem, TileWidth width,
                             const Sharing& sharing, const CurrentDevice& device,
                             cudaStream_t stream) {
  const auto choose = problem.q.dtype == DType::kFloat16 ? launcher_for<DType::kFloat16>
                                                         : launcher_for<DType::kBfloat16>;
  const auto launcher = choose(problem, width, /*may_split=*/sharing.most_pieces > 1);
  return launcher(problem, sharing, device, stream);
}

}  // namespace kvassay
