// Checks the call, and hands it to the fastest variant that fits.
#include "core/arithmetic.h"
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

// The tensor-core kernels count in 32 bits.
bool fits_tensor_cores(const AttentionProblem& p) {
  constexpr int64_t kCountLimit = kInt32Max - (1 << 20);
  return p.q.has_packs_of_halves() && p.k.has_packs_of_halves() && p.v.has_packs_of_halves() &&
         p.out.has_aligned_quads && SoftmaxScale::takes(p.scale) &&
         std::max({p.query_count * p.kv_heads * p.group, p.key_count, p.batch}) < kCountLimit;
}

bool fits_hopper(const AttentionProblem& p, const CurrentDevice& device) {
  const auto fits_copies = [](const Heads& tensor) {
    return tensor.size <= 256 &&
           std::max(tensor.token_stride, tensor.head_stride) < kHopperStrideLimit;
  };
  return kHasHopper && fits_copies(p.q) && fits_copies(p.k) && fits_copies(p.v) &&
         p.key_count > 0 && device.attribute(cudaDevAttrComputeCapabilityMajor) == 9 &&
         device.attribute(cudaDevAttrComputeCapabilityMinor) == 0;
}

[[maybe_unused]] TileWidth tile_width_of(std::string_view variant) {
  if (variant.starts_with("hopper_narrow")) return TileWidth::kNarrow;
  return variant.starts_with("hopper_medium") ? TileWidth::kMedium : TileWidth::kWide;
}

class Dispatch {
 public:
  Dispatch(const AttentionVarlenArgs& args, const LaunchOptions& options)
      : options_(options),
        problem_(AttentionProblem::of(args)),
        device_(args.q.device),
        has_packs_(!args.out.is_empty() && fits_tensor_cores(problem_)),
        sharing_(has_packs_ ? Sharing::of(args, options) : Sharing{}) {}

  std::string_view choose(bool may_use_hopper) const {
    const bool hopper = may_use_hopper && has_packs_ && fits_hopper(problem_, device_);
    const bool mma = has_packs_ && mma_attention_shared_bytes(problem_) <=
                                       device_.attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
    const bool medium = hopper && std::max(problem_.q.size, problem_.v.size) <= kMostMediumSize;
    const TileWidth width = hopper
                                ? fastest_tile_width(problem_, sharing_, device_.multiprocessors())
                                : TileWidth::kNarrow;
    return choose_variant(options_.variant, {{"hopper", hopper, width == TileWidth::kWide},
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
      if (variant.starts_with("hopper")) {
        return launch_hopper_attention(problem_, tile_width_of(variant), sharing_, device_,
                                       options_.stream);
      }
    }
    if (variant == "tiled") {
      launch_tiled_attention(problem_, device_, options_.stream);
    } else {
      launch_mma_attention(problem_, sharing_, device_, options_.stream);
    }
    return true;
  }

 private:
  const LaunchOptions& options_;
  AttentionProblem problem_;
  CurrentDevice device_;
  bool has_packs_;
  Sharing sharing_;
};

}  // namespace

LaunchInfo attention_varlen(const AttentionVarlenArgs& args, const LaunchOptions& options) {
  read_boundaries_and_check(
      args, [&](const Tensor& list) { return read_integers(list, options.stream); });
  const Dispatch dispatch(args, options);
  const std::string_view variant = dispatch.choose(/*may_use_hopper=*/true);
  if (args.out.is_empty() || dispatch.launch(variant)) return {variant};
  const std::string_view fallback = dispatch.choose(/*may_use_hopper=*/false);
  dispatch.launch(fallback);
  return {fallback};
}

}  // namespace kvassay
