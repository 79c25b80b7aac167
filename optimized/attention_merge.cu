// A thread merges a quad of one head. Each works out the two weights for itself, which costs less
// than the loads.
#include "optimized/device/heads.cuh"
#include "optimized/device/launch.cuh"
#include "optimized/device/thread.cuh"
#include "optimized/ops.h"

namespace kvassay {
namespace {

constexpr int kThreads = 256;

struct Side {
  Heads out;
  LogSums lse;
};

struct Params {
  Side a;
  Side b;
  Side merged;
  int64_t heads;
  int64_t head_quads;  // At least 1, so that the lse of a head of size 0 has a thread.
  int64_t quads;
};

__device__ void merge_quad(const Params& p, int64_t token, int64_t head, int64_t dim) {
  const float lse_a = p.a.lse.at(token, head);
  const float lse_b = p.b.lse.at(token, head);
  const float highest = fmaxf(lse_a, lse_b);
  // Weights that add up to less than 1 keep the sum finite, however large the outs.
  constexpr float kDamping = 0.25F;
  float4 sum{};
  float total = 0;
  // An empty side's out may hold anything, so it is not even given a weight of 0.
  const auto add = [&](const Heads& out, float lse) {
    if (lse == -INFINITY) return;
    const float weight = expf(lse - highest) * kDamping;
    add_scaled(sum, out.load(token, head, dim), weight);
    total += weight;
  };
  add(p.a.out, lse_a);
  add(p.b.out, lse_b);
  p.merged.out.store_average(token, head, dim, sum, total == 0 ? 1 : total);
  if (dim == 0) p.merged.lse.at(token, head) = highest + logf(total / kDamping);
}

__global__ void __launch_bounds__(kThreads)
    merge_kernel(const __grid_constant__ Pending<Params> pending) {
  const Params& p = pending.wait();
  const Team team = whole_grid();
  for (int64_t quad = team.thread(); quad < p.quads; quad += team.threads()) {
    const int64_t row = quad / p.head_quads;
    merge_quad(p, row / p.heads, row % p.heads, quad % p.head_quads * kQuad);
  }
}

}  // namespace

LaunchInfo attention_merge(const AttentionMergeArgs& args, const LaunchOptions& options) {
  check(args);
  const std::string_view variant = choose_variant(options.variant, {{"strided"}});
  const int64_t head_quads = std::max<int64_t>(ceil_div(args.out.shape[2], kQuad), 1);
  const Params params{.a = {Heads::of(args.out_a), LogSums::of(args.lse_a)},
                      .b = {Heads::of(args.out_b), LogSums::of(args.lse_b)},
                      .merged = {Heads::of(args.out), LogSums::of(args.lse)},
                      .heads = args.out.shape[1],
                      .head_quads = head_quads,
                      .quads = args.lse.element_count() * head_quads};
  Kernel<Params>{merge_kernel, kThreads}.launch_over(params.quads, CurrentDevice(args.out.device),
                                                     options.stream, params);
  return {variant};
}

}  // namespace kvassay
