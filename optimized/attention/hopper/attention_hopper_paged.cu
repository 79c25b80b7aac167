// Launches the Hopper kernel for paged calls.
#include <array>
#include <numeric>

#include "optimized/attention/hopper/kernel.cuh"
#include "optimized/attention/hopper/paged_shapes.cuh"
#include "optimized/attention/hopper/tall_teams.cuh"

namespace kvassay {
namespace {

using hopper::Shape;
using hopper::TokenMap;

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
  const int64_t slots =
      p.is_paged() ? saturating_multiply(p.paging.pages, p.paging.page_size) : p.key_count;
  const bool is_one_run = !p.is_paged() || p.paging.pages == 1 ||
                          cache.page_stride == p.paging.page_size * cache.token_stride;
  const bool fits = is_one_run && slots > 0 && slots < kInt32Max && fits_engine(cache) &&
                    box_keys % hopper::kLeastBoxKeys == 0 &&
                    p.window_left == AttentionProblem::kNoWindow;
  return fits ? TokenMap::of(cache, slots, p.kv_heads, box_keys, 1) : std::nullopt;
}

// Nothing if the queries have to be gathered.
std::optional<TokenMap> map_of_queries(const TensorCoreCall& call, const Heads& queries) {
  const AttentionProblem& p = call.problem;
  if (!fits_engine(queries) || call.tiling.group_rows % call.tiling.tile_heads != 0)
    return std::nullopt;
  return TokenMap::of(queries, p.query_count, p.kv_heads * p.group, call.tiling.group_tokens,
                      call.tiling.tile_heads);
}

// The copy engine reads memory up to 40% slower if a head ends inside a panel. That counts only in
// a call that memory limits, which reads more than L2 holds and has few rows for each key.
bool is_gathered_sooner(const AttentionProblem& p) {
  constexpr int64_t kLeastKeyElements = 24 << 20;
  constexpr int64_t kMostRows = 128;
  return p.v.size % hopper::kPanelColumns != 0 && p.v.size < kMostMediumSize && p.qv.size == 0 &&
         p.v.dtype != DType::kFloat8E4m3fn && p.query_count * p.group <= kMostRows * p.batch &&
         p.key_count >= kLeastKeyElements / (p.kv_heads * p.v.size);
}

hopper::PagedParams paged_params(const Shape& shape, const TensorCoreCall& call) {
  const AttentionProblem& p = call.problem;
  const auto box_keys = static_cast<int>(std::gcd(
      p.is_paged() ? p.paging.page_size : 0, shape.is_latent ? shape.keys : hopper::kLeastBoxKeys));
  const auto k = map_of_slots(p, shape.is_latent ? p.k : in_pairs(p.k), box_keys);
  const auto v = map_of_slots(p, shape.is_latent ? p.v : in_pairs(p.v), box_keys);
  const auto q = map_of_queries(call, p.q);
  return {k.value_or(TokenMap{}),
          v.value_or(TokenMap{}),
          q.value_or(TokenMap{}),
          /*uses_engine=*/k && v && !is_gathered_sooner(p),
          /*engine_has_queries=*/q.has_value(),
          /*is_float8=*/p.v.dtype == DType::kFloat8E4m3fn,
          box_keys,
          CacheRows(p),
          call};
}

hopper::TeamParams team_params(const Shape& shape, int groups, const DecodeCall& teams,
                               const CurrentDevice& device) {
  const AttentionProblem& p = teams.problem;
  const int heads = teams.tiling.tile_heads.value();
  const int tile_rows = teams.tiling.tile_tokens.value() * heads;
  const int whole_rows = kGroupRows / heads * heads;  // Of a group that has whole tokens.
  const Tiling tiling = Tiling::with_rows(
      p, heads, tile_rows > groups * whole_rows ? kGroupRows : whole_rows, tile_rows, shape.keys);
  hopper::PagedParams params =
      paged_params(shape, TensorCoreCall::of(p, tiling, Sharing{}, teams.blocks(), device));
  const auto qv = map_of_queries(params.call, p.qv);
  if (shape.is_latent && !qv) params.engine_has_queries = false;
  return {params, qv.value_or(TokenMap{}), hopper::streams_keys(teams, device), teams};
}

template <DType kDtype, class Named>
void launch(const AttentionProblem& problem, const Sharing& sharing,
            std::optional<int64_t> most_splitting, const Workspace& workspace,
            const CurrentDevice& device, cudaStream_t stream) {
  constexpr Shape kShape = Named::kShape;
  constexpr int kGroups = hopper::Shared<kShape>::kRowGroups;
  const auto kernel = hopper::prepared_kernel<kDtype, Named>();
  const int64_t resident_blocks = kernel.resident_blocks(device);
  if constexpr (kShape.has_teams) {
    const DecodeCall teams =
        hopper::tall_teams_of(problem, kGroups, kShape.keys, resident_blocks, most_splitting,
                              workspace, sharing.splits_finely);
    constexpr int kCluster = kShape.is_latent ? hopper::kLatentClusterBlocks : 1;
    kernel.launch(int64_t{ceil_div(teams.blocks(), kCluster)} * kCluster, stream,
                  team_params(kShape, kGroups, teams, device));
    if (teams.scratch.rows > 0) hopper::join_tall_tiles(teams, stream);
  } else {
    const TensorCoreCall call =
        TensorCoreCall::of(problem, Tiling::with_loose_rows(problem, kGroups, kShape.keys), sharing,
                           resident_blocks, device);
    call.launch(stream,
                [&](int blocks) { kernel.launch(blocks, stream, paged_params(kShape, call)); });
  }
}

template <DType kDtype>
auto launcher_for(size_t kernel) {
  const auto launcher_of = []<class Named>(Named /*kernel*/) {
    return &launch < Named::kShape.takes_only_float8 ? DType::kFloat16 : kDtype, Named > ;
  };
  return std::apply([&](auto... kernels) { return std::array{launcher_of(kernels)...}; },
                    hopper::paged::Kernels{})[kernel];
}

}  // namespace

void launch_paged_hopper_attention(const AttentionProblem& problem, const hopper::PagedPlan& plan,
                                   const Sharing& sharing, const Workspace& workspace,
                                   const CurrentDevice& device, cudaStream_t stream) {
  using hopper::paged::Latent;
  const bool gives_float16 = problem.out.dtype == DType::kFloat16;
  if (problem.qv.size > 0) {
    const auto launcher =
        gives_float16 ? launch<DType::kFloat16, Latent> : launch<DType::kBfloat16, Latent>;
    return launcher(problem, sharing, std::nullopt, workspace, device, stream);
  }
  const auto launcher = gives_float16 || problem.v.dtype == DType::kFloat8E4m3fn
                            ? launcher_for<DType::kFloat16>(plan.kernel)
                            : launcher_for<DType::kBfloat16>(plan.kernel);
  launcher(problem, sharing, plan.most_splitting, workspace, device, stream);
}

}  // namespace kvassay
