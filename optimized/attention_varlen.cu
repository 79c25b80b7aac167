// Checks the call, and hands it to the fastest variant that fits.
#include "core/arithmetic.h"
#include "optimized/device/attention_problem.cuh"
#include "optimized/device/row_softmax.cuh"
#include "optimized/ops.h"

namespace kvassay {
namespace {

#ifdef KVASSAY_HAS_HOPPER
constexpr bool kHasHopper = true;
#else
constexpr bool kHasHopper = false;
#endif

constexpr int64_t kCounterBytes = 16;
// With fewer rows and keys, clearing the counter costs more than it can gain.
constexpr int64_t kLeastRowsToCount = 32 << 10;
constexpr int64_t kLeastKeysToCount = 256 << 10;

bool fits_tensor_cores(const AttentionProblem& p) {
  return p.q.has_packs_of_halves() && p.k.has_packs_of_halves() && p.v.has_packs_of_halves() &&
         p.out.has_aligned_quads && SoftmaxScale::takes(p.scale);
}

// It counts in 32 bits.
bool fits_hopper(const AttentionProblem& p, const CurrentDevice& device) {
  constexpr int64_t kCountLimit = kInt32Max - (1 << 20);
  const auto fits_copies = [](const Heads& tensor) {
    return tensor.size <= 256 &&
           std::max(tensor.token_stride, tensor.head_stride) < kHopperStrideLimit;
  };
  return kHasHopper && fits_copies(p.q) && fits_copies(p.k) && fits_copies(p.v) &&
         p.key_count > 0 &&
         std::max({p.query_count * p.kv_heads * p.group, p.key_count, p.batch}) < kCountLimit &&
         device.attribute(cudaDevAttrComputeCapabilityMajor) == 9 &&
         device.attribute(cudaDevAttrComputeCapabilityMinor) == 0;
}

// Wide tiles need sequences that fill them, and enough of those to keep every multiprocessor busy
// to the end. Causal tiles differ in length, and so even out sooner.
bool prefers_wide_tiles(const AttentionProblem& p, const CurrentDevice& device) {
  const int64_t size = std::max(p.q.size, p.v.size);
  const int64_t least_in_a_sequence = size > 128 ? 512 : 128;
  const int64_t least_in_a_multiprocessor = size > 128 ? 64 : p.causal ? 192 : 384;
  const int64_t rows = p.query_count * p.group;
  return size > 64 && rows >= least_in_a_sequence * p.batch &&
         rows * p.kv_heads > least_in_a_multiprocessor * device.multiprocessors();
}

}  // namespace

int64_t workspace_bytes(const AttentionVarlenArgs& args, std::string_view variant) {
  const auto heads_in = [](const Tensor& tensor) {
    return tensor.rank == 3 ? saturating_multiply(tensor.shape[0], tensor.shape[1]) : 0;
  };
  const bool is_large =
      heads_in(args.q) >= kLeastRowsToCount || heads_in(args.k) >= kLeastKeysToCount;
  return kHasHopper && (variant.empty() ? is_large : variant.starts_with("hopper")) ? kCounterBytes
                                                                                    : 0;
}

LaunchInfo attention_varlen(const AttentionVarlenArgs& args, const LaunchOptions& options) {
  read_boundaries_and_check(
      args, [&](const Tensor& list) { return read_integers(list, options.stream); });
  const AttentionProblem problem = AttentionProblem::of(args);
  const CurrentDevice device(args.q.device);
  const bool has_packs = !args.out.is_empty() && fits_tensor_cores(problem);
  const bool is_for_hopper = has_packs && fits_hopper(problem, device);
  const std::string_view variant = choose_variant(
      options.variant,
      {{"hopper", is_for_hopper, is_for_hopper && prefers_wide_tiles(problem, device)},
       {"hopper_narrow", is_for_hopper},
       {"mma", has_packs && mma_attention_shared_bytes(problem) <=
                                device.attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin)},
       {"tiled"}});
  if (args.out.is_empty()) return {variant};

  if (variant == "tiled") launch_tiled_attention(problem, device, options.stream);
  if (variant == "mma") launch_mma_attention(problem, device, options.stream);
  if constexpr (kHasHopper) {
    if (!variant.starts_with("hopper")) return {variant};
    const bool counts = options.workspace.bytes > 0 && workspace_bytes(args, options.variant) > 0;
    if (counts) require_workspace(options.workspace, kCounterBytes);
    launch_hopper_attention(problem, variant == "hopper",
                            counts ? static_cast<uint32_t*>(options.workspace.data) : nullptr,
                            device, options.stream);
  }
  return {variant};
}

}  // namespace kvassay
