// Decides whether Hopper's kernels fit a call, and whether they are the fastest for it.
#include "optimized/attention/hopper/offer.cuh"
#include "optimized/attention/hopper/tile_width.cuh"

namespace kvassay::hopper {
namespace {

bool fits_hopper(const AttentionProblem& p, const CurrentDevice& device) {
  if (device.attribute(cudaDevAttrComputeCapabilityMajor) != 9 ||
      device.attribute(cudaDevAttrComputeCapabilityMinor) != 0) {
    return false;
  }
  const bool has_usual_heads = p.qv.size == 0 && std::max(p.q.size, p.v.size) <= 256;
  if (p.is_paged()) {
    const bool has_latent_heads = p.qv.size > 0 && p.q.size <= kMostRotarySize &&
                                  p.v.size <= kMostLatentSize && takes_tall_tiles(p);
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
bool yields_to_decode(const CallSizes& sizes, bool is_paged, bool is_float8, bool has_teams) {
  constexpr int64_t kMostKeysBesideTeams = 16 << 10;
  constexpr int64_t kMostFloat8KeysBesideTeams = 128 << 10;
  constexpr int64_t kMostFloat8HeadsInTwoTiles = 128;
  const int64_t tiles = decode_tiles_a_kv_head(sizes);
  // Hopper's kernels keep memory as busy as the decode kernel does.
  if (tiles <= 1) return true;
  if (!is_paged || tiles > kMostDecodeTiles) return false;
  const int64_t read_keys = saturating_multiply(sizes.keys, tiles * sizes.kv_heads);
  if (has_teams && is_float8) {
    return tiles == 2 ? sizes.batch * sizes.kv_heads <= kMostFloat8HeadsInTwoTiles
                      : read_keys <= kMostFloat8KeysBesideTeams;
  }
  if (has_teams) return read_keys <= kMostKeysBesideTeams;
  // Hopper's other paged kernels take longer to start, to split a request, and to widen 8-bit
  // elements.
  if (is_float8 && tiles == 2) return decode_elements(sizes) <= 4 * kSmallDecodeElements;
  return is_small_enough_to_decode(sizes);
}

TileWidth tile_width_of(std::string_view variant) {
  if (variant.starts_with("hopper_narrow")) return TileWidth::kNarrow;
  return variant.starts_with("hopper_medium") ? TileWidth::kMedium : TileWidth::kWide;
}

}  // namespace

Offer offer_for(const AttentionProblem& problem, const Sharing& sharing,
                const CurrentDevice& device) {
  if (!fits_hopper(problem, device)) return {};
  const bool is_latent = problem.qv.size > 0;
  const bool fits_medium =
      !problem.is_paged() && std::max(problem.q.size, problem.v.size) <= kMostMediumSize;
  // In invariant mode the width may depend on no count of the batch.
  const TileWidth width = problem.is_invariant || is_latent
                              ? TileWidth::kNarrow
                              : fastest_tile_width(problem, sharing, device.multiprocessors());
  return {.fits = true,
          .fits_medium = fits_medium,
          .fastest = width == TileWidth::kMedium && !fits_medium ? TileWidth::kWide : width,
          .yields_to_decode = yields_to_decode(CallSizes::of(problem), problem.is_paged(),
                                               problem.v.dtype == DType::kFloat8E4m3fn,
                                               is_latent || suits_teams(problem))};
}

bool launch(std::string_view variant, const AttentionProblem& problem, const Sharing& sharing,
            const LaunchOptions& options, const CurrentDevice& device) {
  const TileWidth width = tile_width_of(variant);
  if (!problem.is_paged())
    return launch_hopper_attention(problem, width, sharing, device, options.stream);
  launch_paged_hopper_attention(problem, width, sharing, options.workspace, device, options.stream);
  return true;
}

int64_t paged_workspace_bytes(const CallSizes& sizes, bool is_float8, std::string_view variant) {
  const bool may_decode =
      variant.empty() && yields_to_decode(sizes, /*is_paged=*/true, is_float8, /*has_teams=*/true);
  const bool has_few_queries =
      sizes.queries / sizes.batch <= (is_float8 ? kMostWideTeamQueries : kGroupRows) &&
      (!variant.empty() || decode_tiles_a_kv_head(sizes) > 1);
  const bool may_have_teams =
      !variant.starts_with("mma") && (has_few_queries || sizes.value_size > kMostDecodeSize);
  return std::max(may_decode ? decode_workspace_bytes(sizes) : 0,
                  may_have_teams ? tall_tiles_workspace_bytes(sizes) : 0);
}

}  // namespace kvassay::hopper
