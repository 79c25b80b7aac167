// Decides whether Hopper's kernels fit a call, and whether they are the fastest for it.
#include "optimized/attention/hopper/paged_plan.cuh"
#include "optimized/attention/hopper/tall_teams.cuh"
#include "optimized/attention/hopper/tile_width.cuh"
#include "optimized/attention/hopper_offer.cuh"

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
// from a sweep on an H100.
bool yields_to_decode(const CallSizes& sizes, bool is_paged, bool is_float8) {
  constexpr int64_t kMostReadKeys = 16 << 10;
  constexpr int64_t kMostReadFloat8Keys = 64 << 10;
  constexpr int64_t kMostRowsOfWideHeads = 8;
  const int64_t tiles = decode_tiles_a_kv_head(sizes);
  const int64_t rows = ceil_div(sizes.queries, sizes.batch) * (sizes.heads / sizes.kv_heads);
  // With more rows of such heads, the decode kernel's products are slower than memory.
  const bool has_wide_heads =
      sizes.value_size > kMostMediumSize && sizes.value_size <= kMostDecodeSize;
  if (has_wide_heads ? rows <= kMostRowsOfWideHeads : tiles <= 1) return true;
  if (!is_paged || tiles > kMostDecodeTiles) return false;
  const int64_t read_keys = saturating_multiply(sizes.keys, tiles * sizes.kv_heads);
  return read_keys <= (is_float8 && !has_wide_heads ? kMostReadFloat8Keys : kMostReadKeys);
}

TileWidth tile_width_of(std::string_view variant) {
  if (variant.starts_with("hopper_narrow")) return TileWidth::kNarrow;
  return variant.starts_with("hopper_medium") ? TileWidth::kMedium : TileWidth::kWide;
}

}  // namespace

Offer offer_for(const AttentionProblem& problem, const Sharing& sharing,
                const LaunchOptions& options, const CurrentDevice& device) {
  if (!fits_hopper(problem, device)) return {};
  Offer offer{.fits = true,
              .fits_medium = !problem.is_paged() &&
                             std::max(problem.q.size, problem.v.size) <= kMostMediumSize,
              .yields_to_decode = yields_to_decode(CallSizes::of(problem), problem.is_paged(),
                                                   problem.v.dtype == DType::kFloat8E4m3fn)};
  // MLA has only narrow tiles. In invariant mode the width may depend on no count of the batch.
  if (offer.yields_to_decode || problem.is_invariant || problem.qv.size > 0 ||
      !options.variant.empty())
    return offer;
  const int multiprocessors = device.multiprocessors();
  if (problem.is_paged()) {
    offer.plan =
        plan_paged_call(problem, sharing, options.workspace, multiprocessors, std::nullopt);
  } else {
    const PackedChoice packed =
        fastest_packed_kernel(problem, sharing.most_pieces, multiprocessors);
    offer.fastest = packed.width;
    offer.plan =
        plan_in_place_of_packed(problem, sharing, options.workspace, multiprocessors, packed);
  }
  if (offer.plan) offer.fastest = offer.plan->width;
  return offer;
}

bool launch(std::string_view variant, const Offer& offer, const AttentionProblem& problem,
            const Sharing& sharing, const LaunchOptions& options, const CurrentDevice& device) {
  const TileWidth width = tile_width_of(variant);
  const int multiprocessors = device.multiprocessors();
  std::optional<PagedPlan> plan = offer.plan;
  if (problem.qv.size > 0) {
    plan = PagedPlan{};
  } else if (problem.is_paged() && !plan) {
    plan = plan_paged_call(problem, sharing, options.workspace, multiprocessors, width);
  } else if (sharing.splits_finely) {
    plan = plan_in_place_of_packed(problem, sharing, options.workspace, multiprocessors, {width});
  }
  if (!plan) return launch_hopper_attention(problem, width, sharing, device, options.stream);
  launch_paged_hopper_attention(problem, *plan, sharing, options.workspace, device, options.stream);
  return true;
}

int64_t paged_workspace_bytes(const CallSizes& sizes, bool is_float8, std::string_view variant) {
  const bool may_decode = variant.empty() && yields_to_decode(sizes, /*is_paged=*/true, is_float8);
  const bool may_have_teams = variant.empty() ? !may_decode || sizes.value_size > kMostDecodeSize
                                              : variant.starts_with("hopper");
  return std::max(may_decode ? decode_workspace_bytes(sizes) : 0,
                  may_have_teams ? tall_tiles_workspace_bytes(sizes) : 0);
}

}  // namespace kvassay::hopper
