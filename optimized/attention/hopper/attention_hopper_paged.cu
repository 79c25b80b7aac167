// The shapes of the Hopper kernel for paged calls. docs/performance.md has those that were slower.
#include <numeric>

#include "optimized/attention/hopper/kernel.cuh"
#include "optimized/attention/hopper/tile_width.cuh"

namespace kvassay {
namespace {

using hopper::Shape;
using hopper::TokenMap;

struct Wide64 {
  static constexpr Shape kShape{.dims = 64,
                                .value_dims = 64,
                                .consumers = 2,
                                .keys = 128,
                                .stages = 4,
                                .query_stages = 2,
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
                                .is_paged = true,
                                .has_landing = true};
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
struct Narrow128InTeams {
  static constexpr Shape kShape = [] {
    Shape shape = Narrow128::kShape;
    shape.has_teams = true;
    return shape;
  }();
};
struct WideFloat8 {
  static constexpr Shape kShape = [] {
    Shape shape = Wide128::kShape;
    shape.overlaps = false;
    shape.takes_only_float8 = true;
    return shape;
  }();
};
struct WideFloat8InTeams {
  static constexpr Shape kShape = [] {
    Shape shape = WideFloat8::kShape;
    shape.has_teams = true;
    return shape;
  }();
};
struct Latent {
  static constexpr Shape kShape{.dims = kMostRotarySize + kMostLatentSize,
                                .value_dims = kMostLatentSize / 2,
                                .consumers = 2,
                                .keys = 64,
                                .stages = 2,
                                .query_stages = 1,
                                .is_paged = true,
                                .has_teams = true,
                                .is_latent = true};
};

bool fits_engine(const Heads& tensor) {
  return tensor.size > 0 && tensor.dtype != DType::kFloat8E4m3fn &&
         std::max(tensor.token_stride, tensor.head_stride) < kHopperStrideLimit;
}

// The copy engine takes each two 8-bit elements as one of 16 bits.
Heads in_pairs(Heads cache) {
  if (cache.dtype != DType::kFloat8E4m3fn) return cache;
  for (int64_t* count : {&cache.size, &cache.page_stride, &cache.token_stride, &cache.head_stride})
    *count /= 2;
  cache.dtype = DType::kFloat16;
  return cache;
}

// Nothing unless the cache is one run of slots, and every box of a tile's keys lies in one page.
std::optional<TokenMap> map_of_slots(const AttentionProblem& p, const Heads& cache, int box_keys) {
  const int64_t slots = saturating_multiply(p.paging.pages, p.paging.page_size);
  const bool is_one_run =
      p.paging.pages == 1 || cache.page_stride == p.paging.page_size * cache.token_stride;
  const bool fits = is_one_run && slots > 0 && slots < kInt32Max && fits_engine(cache) &&
                    box_keys % hopper::kLeastBoxKeys == 0 &&
                    p.window_left == AttentionProblem::kNoWindow;
  return fits ? TokenMap::of(cache, slots, p.kv_heads, box_keys, 1) : std::nullopt;
}

hopper::PagedParams paged_params(const Shape& shape, const TensorCoreCall& call) {
  const AttentionProblem& p = call.problem;
  const auto box_keys = static_cast<int>(
      std::gcd(p.paging.page_size, shape.is_latent ? shape.keys : hopper::kLeastBoxKeys));
  const auto k = map_of_slots(p, shape.is_latent ? p.k : in_pairs(p.k), box_keys);
  const auto v = map_of_slots(p, shape.is_latent ? p.v : in_pairs(p.v), box_keys);
  return {k.value_or(TokenMap{}),
          v.value_or(TokenMap{}),
          /*uses_engine=*/k && v,
          /*is_float8=*/p.v.dtype == DType::kFloat8E4m3fn,
          box_keys,
          CacheRows(p),
          call};
}

// Whether L2 can keep all that a call reads and writes. Keys that are marked to leave it first then
// make room for nothing, and are lost to the next call that needs them.
bool fits_l2(const DecodeCall& teams, const CurrentDevice& device) {
  constexpr double kUsableShare = 0.7;
  const AttentionProblem& p = teams.problem;
  const auto bytes = [](const Heads& tensor, int64_t tokens, int64_t heads) {
    return static_cast<double>(tokens) *
           static_cast<double>(heads * tensor.size * element_bytes(tensor.dtype));
  };
  const int64_t heads = p.kv_heads * p.group;
  const double partial_bytes =
      static_cast<double>(p.v.size * sizeof(float)) * teams.blocks() * teams.scratch.rows;
  return bytes(p.k, p.key_count, p.kv_heads) + bytes(p.v, p.key_count, p.kv_heads) +
             bytes(p.q, p.query_count, heads) + bytes(p.qv, p.query_count, heads) +
             bytes(p.out, p.query_count, heads) + partial_bytes <=
         kUsableShare * device.attribute(cudaDevAttrL2CacheSize);
}

hopper::TeamParams team_params(const Shape& shape, int groups, const DecodeCall& teams,
                               const CurrentDevice& device) {
  const AttentionProblem& p = teams.problem;
  const Tiling tiling = Tiling::with_heads(p, teams.tiling.tile_heads.value(), groups, shape.keys);
  const auto map_of = [&](const Heads& queries) {
    return fits_engine(queries) ? TokenMap::of(queries, p.query_count, p.kv_heads * p.group,
                                               tiling.group_tokens, tiling.tile_heads)
                                : std::nullopt;
  };
  const auto q = map_of(p.q);
  const auto qv = map_of(p.qv);
  return {paged_params(shape, TensorCoreCall::of(p, tiling, Sharing{}, teams.blocks(), device)),
          q.value_or(TokenMap{}),
          qv.value_or(TokenMap{}),
          /*engine_has_queries=*/q && (qv || !shape.is_latent),
          /*streams_keys=*/p.query_count <= p.batch * tiling.tile_tokens.value() &&
              !fits_l2(teams, device),
          teams};
}

template <DType kDtype, class Named>
void launch(const AttentionProblem& problem, const Sharing& sharing, const Workspace& workspace,
            const CurrentDevice& device, cudaStream_t stream) {
  constexpr Shape kShape = Named::kShape;
  const auto kernel = hopper::prepared_kernel<kDtype, Named>();
  const int64_t resident_blocks = kernel.resident_blocks(device);
  if constexpr (kShape.has_teams) {
    constexpr int kGroups = hopper::Shared<kShape>::kRowGroups;
    static_assert(kShape.keys == kGroups * hopper::kTallStepKeys);
    const DecodeCall teams =
        hopper::tall_teams_of(problem, kGroups, resident_blocks, workspace, sharing.splits_finely);
    constexpr int kCluster = kShape.is_latent ? hopper::kLatentClusterBlocks : 1;
    kernel.launch(int64_t{ceil_div(teams.blocks(), kCluster)} * kCluster, stream,
                  team_params(kShape, kGroups, teams, device));
    if (teams.scratch.rows > 0) hopper::join_tall_tiles(teams, stream);
  } else {
    const TensorCoreCall call = hopper::call_of<kShape>(problem, sharing, resident_blocks, device);
    call.launch(stream,
                [&](int blocks) { kernel.launch(blocks, stream, paged_params(kShape, call)); });
  }
}

template <DType kDtype>
auto launcher_for(const AttentionProblem& problem, TileWidth width) {
  const int64_t size = std::max(problem.q.size, problem.v.size);
  if (problem.qv.size > 0) return launch<kDtype, Latent>;
  if (size > Wide128::kShape.dims) return launch<kDtype, Wide256>;
  if (width == TileWidth::kNarrow)
    return suits_teams(problem) ? launch<kDtype, Narrow128InTeams> : launch<kDtype, Narrow128>;
  if (size <= Wide64::kShape.dims) return launch<kDtype, Wide64>;
  if (problem.v.dtype == DType::kFloat8E4m3fn) {
    return suits_wide_teams(problem) ? launch<DType::kFloat16, WideFloat8InTeams>
                                     : launch<DType::kFloat16, WideFloat8>;
  }
  return launch<kDtype, Wide128>;
}

}  // namespace

void launch_paged_hopper_attention(const AttentionProblem& problem, TileWidth width,
                                   const Sharing& sharing, const Workspace& workspace,
                                   const CurrentDevice& device, cudaStream_t stream) {
  const bool widens_to_float16 = problem.v.dtype == DType::kFloat8E4m3fn && problem.qv.size == 0;
  const auto launcher = problem.out.dtype == DType::kFloat16 || widens_to_float16
                            ? launcher_for<DType::kFloat16>(problem, width)
                            : launcher_for<DType::kBfloat16>(problem, width);
  launcher(problem, sharing, workspace, device, stream);
}

}  // namespace kvassay
