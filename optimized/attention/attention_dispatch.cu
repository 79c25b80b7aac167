// Checks an attention call, packed or paged, and hands it to the fastest variant that fits.
#include "core/arithmetic.h"
#include "optimized/attention/call_sizes.cuh"
#include "optimized/attention/decode_call.cuh"
#include "optimized/attention/hopper_tile_width.cuh"
#include "optimized/attention/tensor_core_call.cuh"
#include "optimized/ops.h"

namespace kvassay {
namespace {

#ifdef KVASSAY_HAS_HOPPER
constexpr bool kHasHopper = true;
#else
constexpr bool kHasHopper = false;
#endif

// The tensor-core kernels count in 32 bits. A window adds positions to each other, so a paged call
// leaves two bits spare.
bool fits_counts(const CallSizes& sizes, bool is_paged) {
  const int64_t limit = is_paged ? kInt32Max / 4 : kInt32Max - (1 << 20);
  return std::max({saturating_multiply(sizes.queries, sizes.heads), sizes.most_keys, sizes.batch}) <
         limit;
}

bool fits_tensor_cores(const AttentionProblem& p) {
  return p.q.has_packs() && p.k.has_packs() && p.v.has_packs() &&
         (p.qv.size == 0 || p.qv.has_packs()) && p.out.has_aligned_quads &&
         SoftmaxScale::takes(p.scale) && fits_counts(CallSizes::of(p), p.is_paged());
}

bool fits_hopper(const AttentionProblem& p, const CurrentDevice& device) {
  if (!kHasHopper || device.attribute(cudaDevAttrComputeCapabilityMajor) != 9 ||
      device.attribute(cudaDevAttrComputeCapabilityMinor) != 0) {
    return false;
  }
  const bool has_usual_heads = p.qv.size == 0 && std::max(p.q.size, p.v.size) <= 256;
  if (p.is_paged()) {
    const bool has_latent_heads = p.qv.size > 0 && p.q.size <= kMostRotarySize &&
                                  p.v.size <= kMostLatentSize && DecodeCall::takes_tall_tiles(p);
    return (has_usual_heads || has_latent_heads) && CacheRows::can_address(p);
  }
  const auto fits_copies = [](const Heads& tensor) {
    return std::max(tensor.token_stride, tensor.head_stride) < kHopperStrideLimit;
  };
  return has_usual_heads && fits_copies(p.q) && fits_copies(p.k) && fits_copies(p.v) &&
         p.key_count > 0;
}

// The decode kernel reads a request's keys once for each of its tiles. These limits on that are
// from a sweep on an H100. `has_teams` tells whether Hopper's kernel would use teams too.
bool prefers_decode(const CallSizes& sizes, bool is_paged, bool is_float8, bool has_hopper,
                    bool has_teams) {
  constexpr int64_t kMostKeysBesideTeams = 16 << 10;
  constexpr int64_t kMostFloat8KeysBesideTeams = 128 << 10;
  constexpr int64_t kMostFloat8HeadsInTwoTiles = 128;
  constexpr int64_t kMostSmallTiles = 16;
  constexpr int64_t kLeastSplitKeys = 1024;
  constexpr int64_t kSmallElements = 32 << 20;
  const int64_t tiles = decode_tiles_a_kv_head(sizes);
  // Hopper's kernels keep memory as busy as the decode kernel does, but `mma` does not.
  if (tiles <= (has_hopper ? 1 : 4)) return true;
  if (!is_paged || tiles > kMostSmallTiles) return false;
  const int64_t read_keys = saturating_multiply(sizes.keys, tiles * sizes.kv_heads);
  if (has_teams && is_float8) {
    return tiles == 2 ? sizes.batch * sizes.kv_heads <= kMostFloat8HeadsInTwoTiles
                      : read_keys <= kMostFloat8KeysBesideTeams;
  }
  if (has_teams) return read_keys <= kMostKeysBesideTeams;
  // Hopper's other paged kernels take longer to start, to split a request, and to widen 8-bit
  // elements.
  const int64_t elements = saturating_multiply(read_keys, std::max<int64_t>(sizes.value_size, 64));
  if (is_float8 && tiles == 2) return elements <= 4 * kSmallElements;
  return elements <= kSmallElements / (sizes.most_keys >= kLeastSplitKeys ? 1 : 4);
}

[[maybe_unused]] TileWidth tile_width_of(std::string_view variant) {
  if (variant.starts_with("hopper_narrow")) return TileWidth::kNarrow;
  return variant.starts_with("hopper_medium") ? TileWidth::kMedium : TileWidth::kWide;
}

class Dispatch {
 public:
  Dispatch(const AttentionProblem& problem, Device device, const LaunchOptions& options)
      : options_(options),
        problem_(problem),
        device_(device),
        has_packs_(problem.query_count > 0 && fits_tensor_cores(problem_)),
        sharing_(has_packs_ ? Sharing::of(problem, options) : Sharing{}) {}

  LaunchInfo run() const {
    const std::string_view variant = choose(/*may_use_hopper=*/true);
    if (problem_.query_count == 0 || launch(variant)) return {variant};
    const std::string_view fallback = choose(/*may_use_hopper=*/false);
    launch(fallback);
    return {fallback};
  }

 private:
  // In invariant mode the choice depends on the heads alone, and on no count of the batch.
  std::string_view choose(bool may_use_hopper) const {
    const bool decode = has_packs_ && !problem_.is_invariant && fits_decode(problem_, device_);
    const bool hopper = may_use_hopper && has_packs_ && fits_hopper(problem_, device_);
    const bool mma = has_packs_ && mma_attention_shared_bytes(problem_) <=
                                       device_.attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
    const bool medium = hopper && !problem_.is_paged() &&
                        std::max(problem_.q.size, problem_.v.size) <= kMostMediumSize;
    const TileWidth width = hopper && !problem_.is_invariant && problem_.qv.size == 0
                                ? fastest_tile_width(problem_, sharing_, device_.multiprocessors())
                                : TileWidth::kNarrow;
    const bool is_float8 = problem_.v.dtype == DType::kFloat8E4m3fn;
    const bool has_teams = hopper && (problem_.qv.size > 0 || suits_teams(problem_));
    return choose_variant(
        options_.variant,
        {{"decode", decode,
          decode && prefers_decode(CallSizes::of(problem_), problem_.is_paged(), is_float8, hopper,
                                   has_teams)},
         {"hopper", hopper, width == TileWidth::kWide || (width == TileWidth::kMedium && !medium)},
         {"hopper_medium", medium, width == TileWidth::kMedium},
         {"hopper_narrow", hopper},
         {"mma", mma},
         {"tiled"},
         {"hopper_split", hopper},
         {"hopper_medium_split", medium},
         {"hopper_narrow_split", hopper},
         {"mma_split", mma}});
  }

  // Gives false if the driver refuses what Hopper's kernels need.
  bool launch(std::string_view variant) const {
    if constexpr (kHasHopper) {
      if (variant.starts_with("hopper") && problem_.is_paged()) {
        launch_paged_hopper_attention(problem_, tile_width_of(variant), sharing_,
                                      options_.workspace, device_, options_.stream);
        return true;
      }
      if (variant.starts_with("hopper"))
        return launch_hopper_attention(problem_, tile_width_of(variant), sharing_, device_,
                                       options_.stream);
    }
    if (variant == "tiled") {
      launch_tiled_attention(problem_, device_, options_.stream);
    } else if (variant == "decode") {
      launch_decode_attention(problem_, options_.workspace, device_, options_.stream);
    } else {
      launch_mma_attention(problem_, sharing_, device_, options_.stream);
    }
    return true;
  }

  const LaunchOptions& options_;
  const AttentionProblem& problem_;
  CurrentDevice device_;
  bool has_packs_;
  Sharing sharing_;
};

// The sizes may come from a call that has not been checked yet. The variant is not known until the
// device is, so this gives enough for any that could be chosen.
int64_t workspace_bytes(const CallSizes& sizes, bool is_paged, bool is_float8,
                        std::string_view variant) {
  const int64_t least = std::min(
      {sizes.batch, sizes.queries, sizes.heads, sizes.most_keys, sizes.kv_heads, sizes.value_size});
  if (least <= 0 || sizes.heads < sizes.kv_heads || sizes.value_size > kMaxHeadSize ||
      !fits_counts(sizes, is_paged) || variant == "tiled") {
    return 0;
  }
  if (variant == "decode") return decode_workspace_bytes(sizes);
  const bool may_decode =
      variant.empty() &&
      (prefers_decode(sizes, is_paged, is_float8, /*has_hopper=*/false, /*has_teams=*/false) ||
       prefers_decode(sizes, is_paged, is_float8, /*has_hopper=*/true, /*has_teams=*/true));
  const bool has_few_queries =
      sizes.queries / sizes.batch <= (is_float8 ? kMostWideTeamQueries : kGroupRows) &&
      (!variant.empty() || decode_tiles_a_kv_head(sizes) > 1);
  const bool may_have_teams = is_paged && !variant.starts_with("mma") &&
                              (has_few_queries || sizes.value_size > kMostDecodeSize);
  return std::max({sharing_workspace_bytes(sizes, variant),
                   may_decode ? decode_workspace_bytes(sizes) : 0,
                   may_have_teams ? tall_tiles_workspace_bytes(sizes) : 0});
}

}  // namespace

LaunchInfo attention_varlen(const AttentionVarlenArgs& args, const LaunchOptions& options) {
  read_boundaries_and_check(
      args, [&](const Tensor& list) { return read_integers(list, options.stream); });
  return Dispatch(AttentionProblem::of(args), args.q.device, options).run();
}

LaunchInfo attention_paged(const AttentionPagedArgs& args, const LaunchOptions& options) {
  check(args);
  if (args.cache_seqlens.is_empty()) return {choose_variant(options.variant, {{"tiled"}})};
  return Dispatch(AttentionProblem::of(args), args.out.device, options).run();
}

int64_t workspace_bytes(const AttentionVarlenArgs& args, std::string_view variant) {
  const bool is_plausible = args.q.rank == 3 && args.k.rank == 3 && args.v.rank == 3 &&
                            args.cu_seqlens_q && args.cu_seqlens_q->rank == 1 &&
                            args.cu_seqlens_q->shape[0] > 1 && element_bytes(args.q.dtype) == 2;
  if (!is_plausible) return 0;
  return workspace_bytes({.batch = args.cu_seqlens_q->shape[0] - 1,
                          .queries = args.q.shape[0],
                          .heads = args.q.shape[1],
                          .keys = args.k.shape[0],
                          .most_keys = args.k.shape[0],
                          .kv_heads = args.k.shape[1],
                          .value_size = args.v.shape[2]},
                         /*is_paged=*/false, /*is_float8=*/false, variant);
}

int64_t workspace_bytes(const AttentionPagedArgs& args, std::string_view variant) {
  const std::optional<Tensor>& queries = queries_of(args);
  const bool is_plausible = queries && queries->rank == 3 && element_bytes(queries->dtype) <= 2 &&
                            args.v_cache && args.v_cache->rank == 4 &&
                            args.cache_seqlens.rank == 1 && args.cache_seqlens.shape[0] > 0;
  if (!is_plausible) return 0;
  const int64_t batch = args.cache_seqlens.shape[0];
  return workspace_bytes({.batch = batch,
                          .queries = queries->shape[0],
                          .heads = queries->shape[1],
                          .keys = saturating_multiply(batch, most_request_keys(args)),
                          .most_keys = most_request_keys(args),
                          .kv_heads = args.v_cache->shape[2],
                          .value_size = args.v_cache->shape[3]},
                         /*is_paged=*/true, args.v_cache->dtype == DType::kFloat8E4m3fn, variant);
}

}  // namespace kvassay
