// A warp or a team of lanes routes one token, and fills its row if it is padding.
#include <bit>

#include "core/arithmetic.h"
#include "optimized/device/block_size.cuh"
#include "optimized/device/launch.cuh"
#include "optimized/forward/gate_rounds.cuh"
#include "optimized/forward/gate_shortlist.cuh"
#include "optimized/forward/gate_team.cuh"
#include "optimized/forward_ops.h"

namespace kvassay {
namespace {

using namespace gate;

constexpr int kThreads = 128;
constexpr int kMostHeld = 32;
// On an H100, `teams` is the fastest from this many tokens for each multiprocessor. It is slow to
// rank equal keys, though, and those are common if there is no bias.
constexpr int kLeastTeamTokens = 100;
constexpr int kTeamBlocks = 8;  // On a multiprocessor.

__device__ void write_expert(const Call& call, int64_t token, int rank, int expert, float weight) {
  element_at<int32_t>(call.ids.at(token, rank)) = expert;
  element_at<float>(call.weights.at(token, rank)) = weight;
}

// In these two, `lanes` neighbouring threads share a row.
__device__ void fill_row(const Call& call, int64_t token, int lanes = kWarpSize) {
#pragma unroll 1
  for (int rank = thread_in_block() % lanes; rank < call.topk; rank += lanes)
    write_expert(call, token, rank, -1, 0);
}

__device__ void write_shared_experts(const Call& call, int64_t token, int lanes = kWarpSize) {
  if (call.topk == call.routed) return;
#pragma unroll 1
  for (int shared = thread_in_block() % lanes; call.routed + shared < call.topk; shared += lanes)
    write_expert(call, token, call.routed + shared, call.experts + shared, call.shared_weight);
}

// `sum` is that of the routed weights, or 0 if they are not renormalized.
__device__ float final_weight(const Call& call, const Choice& choice, float sum) {
  return __fdividef(choice.weight, sum > 0 ? sum : 1) * call.scale;
}

__device__ void write_if_routed(const Call& call, int64_t token, const Choice& choice, float sum) {
  if (choice.rank >= call.routed) return;
  write_expert(call, token, choice.rank, choice.expert, final_weight(call, choice, sum));
}

// The whole warp calls this.
__device__ void route_by_rounds(const Call& call, int64_t token, const LiveTokens& live) {
  if (live.lack(token)) return fill_row(call, token);
  Choice choices[kChoicesALane];
  choose_by_rounds(call, call.scores_of(token), Share(call), choices);
  float sum = 0;
#pragma unroll
  for (const Choice& choice : choices) sum += choice.weight;
  sum = call.renormalizes ? warp_sum(sum) : 0;
#pragma unroll
  for (const Choice& choice : choices) write_if_routed(call, token, choice, sum);
  write_shared_experts(call, token);
}

template <Scoring kScoring>
__device__ void write_team_row(const Call& call, int64_t token, bool is_live,
                               const TeamMemory& memory, const Softmax& softmax) {
  Choice choices[kMostTeamRouted / kTeamLanes];
  float sum = 0;
  int rank = lane_in_team();
#pragma unroll
  for (Choice& choice : choices) {
    choice.rank = rank;
    if (rank < call.routed && is_live) {
      choice.expert = memory.routed[rank];
      choice.weight = weight_of(call, kScoring, call.scores_of(token), choice.expert, softmax);
      sum += choice.weight;
    }
    rank += kTeamLanes;
  }
  sum = call.renormalizes ? team_sum(sum) : 0;
  if (!is_live) return;
#pragma unroll
  for (const Choice& choice : choices) write_if_routed(call, token, choice, sum);
  write_shared_experts(call, token, kTeamLanes);
}

template <Scoring kScoring, Router kRouter>
__global__ void __launch_bounds__(kThreads, kTeamBlocks)
    team_kernel(const __grid_constant__ Pending<Call> pending) {
  __shared__ TeamBias bias;
  constexpr int kWarpTeams = kWarpSize / kTeamLanes;
  TeamMemory& memory = dynamic_shared<TeamMemory>()[thread_in_block() / kTeamLanes];
  const Call call = known_as<kRouter>(pending.before_waiting());
  const int64_t token = whole_grid().thread() / kTeamLanes;
  const int first = 4 * lane_in_team();
  const int last_chunk_size = call.experts - (call.chunks - 1) * call.chunk_size;
  const int held =
      first >= call.chunk_size ? 0 : 4 * (call.chunks - (first < last_chunk_size ? 0 : 1));
  // The teams past the last token route it again, so that a warp's lanes stay together.
  char* own_scores = call.scores.at(min(token, call.tokens - 1), held > 0 ? first : 0);
  pending.wait();
  let_next_kernel_start();

  const Run<kTeamHeld> scores(own_scores, call.scores_dtype, held, call.chunk_size);
  const LiveTokens live(call);
  bias.fill(call);
  Softmax softmax;
  if (choose_in_team<kScoring>(call, scores, bias, held, memory, softmax)) {
    const bool is_padding = live.lack(token);
    write_team_row<kScoring>(call, token, token < call.tokens && !is_padding, memory, softmax);
    if (token < call.tokens && is_padding) fill_row(call, token, kTeamLanes);
    return;
  }
  const int64_t first_token = token / kWarpTeams * kWarpTeams;
#pragma unroll 1
  for (int64_t each = first_token; each < min(first_token + kWarpTeams, call.tokens); ++each)
    route_by_rounds(call, each, live);
}

// Each lane holds up to kHeld keys in its registers. Without a number of blocks, the assembler
// would save registers by putting off loads.
template <Scoring kScoring, int kHeld, Router kRouter>
__global__ void __launch_bounds__(kThreads, kHeld <= 8 ? 10 : 4)
    shortlist_kernel(const __grid_constant__ Pending<Call> pending) {
  auto* lists = dynamic_shared<Shortlist<kHeld>>();  // One for each warp.
  const Call call = known_as<kRouter>(pending.before_waiting());
  // The shuffle tells the compiler that a warp's lanes stay together.
  const int warp = __shfl_sync(kAllLanes, warp_in_block(), 0);
  const int token = block_in_grid() * static_cast<int>(blockDim.x / kWarpSize) + warp;
  const bool is_spare = token >= static_cast<int>(call.tokens);
  const Share share(call);
  const int row = is_spare ? 0 : token;
  char* own_scores = call.scores.at(row) + share.first * static_cast<int>(call.scores.steps[1]);
  char* ids = call.ids.at(row);
  char* weights = call.weights.at(row);
  const int bias_count = call.bias.data != nullptr ? share.count : 0;
  char* own_bias =
      call.bias.data + (bias_count > 0 ? share.first * static_cast<int>(call.bias.step) : 0);
  work_out_now(own_scores, own_bias, ids, weights);
  pending.prefetch();
  pending.wait();
  // If this came first, the blocks of later kernels would take the room that these need.
  let_next_kernel_start();
  if (is_spare) return;

  // A row of padding is routed too, so that nothing waits for the count.
  const Run<kHeld> scores(own_scores, call.scores_dtype, share.count);
  const Run<kHeld> bias(own_bias, call.bias.dtype, bias_count);
  const LiveTokens live(call);
  choose_by_shortlist<kScoring, kRouter>(
      call, scores, bias, share, lists[warp], [&](const Choice& choice) {
        const float sum = sum_of_routed(call, choice, lists[warp]);
        const bool is_padding = live.lack(token);
        const float weight = final_weight(call, choice, call.renormalizes ? sum : 0);
        const uint32_t rank = choice.rank;
        if ((choice.rank < call.routed) & !is_padding) {
          element_at<int32_t>(ids + uint64_t{rank} * call.ids.steps[1]) = choice.expert;
          element_at<float>(weights + uint64_t{rank} * call.weights.steps[1]) = weight;
        }
        if (is_padding) return fill_row(call, token);
        write_shared_experts(call, token);
      });
}

__global__ void __launch_bounds__(kThreads)
    rounds_kernel(const __grid_constant__ Pending<Call> pending) {
  const Call& call = pending.wait();
  const Team team = whole_grid();
  const LiveTokens live(call);
  for (int64_t token = team.thread() / kWarpSize; token < call.tokens; token += team.warps())
    route_by_rounds(call, token, live);
}

template <Scoring kScoring>
using Constant = std::integral_constant<Scoring, kScoring>;

// `kernel_for` gets the scoring function as a constant.
auto for_scoring(Scoring scoring, const auto& kernel_for) {
  using enum Scoring;
  return scoring == kSigmoid   ? kernel_for(Constant<kSigmoid>())
         : scoring == kSoftmax ? kernel_for(Constant<kSoftmax>())
                               : kernel_for(Constant<kSqrtSoftplus>());
}

template <int kHeld>
Kernel<Call> shortlist_for(const Call& call, Scoring scoring, int threads) {
  const auto kernel_for = [&]<Scoring kScoring>(Constant<kScoring>) {
    using enum Router;
    const Router router = router_of(call);
    if constexpr (kHeld <= 16) {
      if (router == kUsual) return &shortlist_kernel<kScoring, kHeld, kUsual>;
      if (router == kUngrouped) return &shortlist_kernel<kScoring, kHeld, kUngrouped>;
    }
    return &shortlist_kernel<kScoring, kHeld, kAny>;
  };
  return {for_scoring(scoring, kernel_for), threads,
          threads / kWarpSize * sizeof(Shortlist<kHeld>)};
}

void launch_teams(const Call& call, Scoring scoring, const CurrentDevice& device,
                  cudaStream_t stream) {
  const int64_t lanes = call.tokens * kTeamLanes;
  const int threads = threads_to_spread(lanes, kThreads, device);
  const auto kernel_for = [&]<Scoring kScoring>(Constant<kScoring>) {
    return router_of(call) == Router::kAny ? &team_kernel<kScoring, Router::kAny>
                                           : &team_kernel<kScoring, Router::kUsual>;
  };
  const Kernel<Call> kernel{for_scoring(scoring, kernel_for), threads,
                            threads / kTeamLanes * sizeof(TeamMemory)};
  kernel.launch(ceil_div(lanes, threads), stream, call);
}

void launch_shortlists(const Call& call, Scoring scoring, const CurrentDevice& device,
                       cudaStream_t stream) {
  const int64_t lanes = call.tokens * kWarpSize;
  const int threads = threads_to_spread(lanes, kThreads, device);
  const int held = call.lane_experts;
  const Kernel<Call> kernel = held <= 4    ? shortlist_for<4>(call, scoring, threads)
                              : held <= 8  ? shortlist_for<8>(call, scoring, threads)
                              : held <= 16 ? shortlist_for<16>(call, scoring, threads)
                                           : shortlist_for<kMostHeld>(call, scoring, threads);
  kernel.launch(ceil_div(lanes, threads), stream, call);
}

Call call_of(const MoeGateArgs& args) {
  const auto groups = static_cast<int>(args.num_expert_group);
  const int group_size = static_cast<int>(args.scores.shape[1]) / groups;
  const int group_lanes_log2 =
      static_cast<int>(std::bit_width(static_cast<unsigned>(kWarpSize / groups))) - 1;
  const int step = group_size % 4 == 0 ? 4 : 1;  // Runs of four can be loaded at once.
  const bool drops_groups = args.kept_groups() < groups;
  const int chunk_size = drops_groups ? group_size : kWarpSize;
  const int chunks = ceil_div(groups * group_size, chunk_size);
  const auto factor = static_cast<float>(args.routed_scaling_factor);
  const float scale = args.apply_routed_scaling_factor_on_output ? factor : 1;
  const auto& count = args.num_token_non_padded;
  const int count_bytes = count ? static_cast<int>(element_bytes(count->dtype)) : 0;
  const bool is_count_signed = count && !is_unsigned(count->dtype);
  return {.scores = Bytes<2>::of(args.scores),
          .bias = args.bias ? Floats{args.bias->as<char>(), Bytes<1>::of(*args.bias).steps[0],
                                     args.bias->dtype}
                            : Floats{.dtype = DType::kFloat32},
          .weights = Bytes<2>::of(args.topk_weights),
          .ids = Bytes<2>::of(args.topk_ids),
          .live_tokens = data_or_null<char>(count),
          .live_tokens_sign = is_count_signed ? uint64_t{1} << (8 * count_bytes - 1) : 0,
          .tokens = args.scores.shape[0],
          .live_tokens_bytes = count_bytes,
          .experts = static_cast<int>(args.scores.shape[1]),
          .groups = groups,
          .kept_groups = static_cast<int>(args.kept_groups()),
          .group_size = group_size,
          .group_lanes_log2 = group_lanes_log2,
          .lane_experts = ceil_div(group_size, step << group_lanes_log2) * step,
          .chunks = chunks,
          .kept_chunks = drops_groups ? static_cast<int>(args.kept_groups()) : chunks,
          .chunk_size = chunk_size,
          .routed = static_cast<int>(args.routed()),
          .topk = static_cast<int>(args.topk),
          .scoring = static_cast<int>(args.scoring_func),
          .cap = static_cast<float>(args.moe_softcapping),
          .scale = scale,
          .shared_weight = scale / factor,
          .scores_dtype = args.scores.dtype,
          .renormalizes = args.renormalize,
          .has_usual_groups = drops_groups && group_lanes_log2 == kUsualGroupLanesLog2 &&
                              args.routed() <= 2 * args.kept_groups()};
}

}  // namespace

LaunchInfo moe_gate(const MoeGateArgs& args, const LaunchOptions& options) {
  check(args);
  const Call call = call_of(args);
  const CurrentDevice device(args.scores.device);
  const bool has_quads = call.group_size % 4 == 0 && has_aligned_runs(args.scores, 4) &&
                         (!args.bias || has_aligned_runs(*args.bias, 4)) &&
                         call.tokens <= kInt32Max - kThreads;
  const bool has_chunks = call.chunk_size <= kWarpSize && call.chunks <= kMostChunks;
  const std::string_view variant = choose_variant(
      options.variant,
      {{"teams", has_quads && has_chunks && call.routed <= 2 * call.kept_chunks,
        args.bias && call.tokens >= int64_t{kLeastTeamTokens} * device.multiprocessors()},
       {"shortlist", has_quads && call.lane_experts <= kMostHeld && call.routed <= kWarpSize},
       {"rounds"}});
  if (call.tokens == 0) return {variant};
  if (variant == "teams") {
    launch_teams(call, args.scoring_func, device, options.stream);
  } else if (variant == "shortlist") {
    launch_shortlists(call, args.scoring_func, device, options.stream);
  } else {
    const int64_t lanes = saturating_multiply(call.tokens, kWarpSize);
    const Kernel<Call> kernel{rounds_kernel, threads_to_spread(lanes, kThreads, device)};
    kernel.launch_over(lanes, device, options.stream, call);
  }
  return {variant};
}

}  // namespace kvassay
