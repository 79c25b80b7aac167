// Checks the call, and hands it to the fastest variant that fits.
#include "optimized/device/attention_problem.cuh"
#include "optimized/ops.h"

namespace kvassay {

LaunchInfo attention_varlen(const AttentionVarlenArgs& args, const LaunchOptions& options) {
  read_boundaries_and_check(
      args, [&](const Tensor& list) { return read_integers(list, options.stream); });
  const std::string_view variant = choose_variant(options.variant, {{"tiled"}});
  if (args.out.is_empty()) return {variant};
  launch_tiled_attention(AttentionProblem::of(args), CurrentDevice(args.q.device), options.stream);
  return {variant};
}

}  // namespace kvassay
