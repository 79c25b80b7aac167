// A block, a warp or a team of lanes routes one token, and fills its row if it is padding.
#include <bit>

#include "core/arithmetic.h"
#include "optimized/device/block_size.cuh"
#include "optimized/device/launch.cuh"
#include "optimized/forward/gate_block.cuh"
#include "optimized/forward/gate_rounds.cuh"
#include "optimized/forward/gate_shortlist.cuh"
#include "optimized/forward/gate_team.cuh"
#include "optimized/forward_ops.h"

namespace kvassay {
namespace {

using namespace gate;

constexpr int kThreads = 128;
constexpr int kMostHeld = 32;
// On an H100, `teams` is the fastest from this many tokens for each multiprocessor.
constexpr int kLeastTeamTokens = 64;
constexpr int kTeamBlocks = 8;  // On a multiprocessor.

// The rows from this one on are padding.
__device__ uint64_t live_tokens(const Call& call) {
  const int bytes = call.live_tokens_bytes;
  uint64_t bits = call.tokens;
  if (bytes == 4) bits = read_only<uint32_t>(call.live_tokens);
  if (bytes == 8) bits = read_only<uint64_t>(call.live_tokens);
  if (bytes == 2) bits = read_only<uint16_t>(call.live_tokens);
  if (bytes == 1) bits = read_only<uint8_t>(call.live_tokens);
  return (bits & call.live_tokens_sign) != 0 ? 0 : bits;
}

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
__device__ void write_if_routed(const Call& call, int64_t token, const Choice& choice, float sum) {
  if (choice.rank >= call.routed) return;
  write_expert(call, token, choice.rank, choice.expert,
               __fdividef(choice.weight, sum > 0 ? sum : 1) * call.scale);
}

template <int kChoices>
__device__ void write_row(const Call& call, int64_t token, const Choice (&choices)[kChoices]) {
  float sum = 0;
  if (call.renormalizes) {
#pragma unroll
    for (const Choice& choice : choices) sum += choice.weight;
    sum = warp_sum(sum);
  }
#pragma unroll
  for (const Choice& choice : choices) write_if_routed(call, token, choice, sum);
  write_shared_experts(call, token);
}

// The whole warp calls this.
__device__ void route_by_rounds(const Call& call, int64_t token, uint64_t live) {
  if (static_cast<uint64_t>(token) >= live) return fill_row(call, token);
  Choice choices[kChoicesALane];
  choose_by_rounds(call, call.scores_of(token), Share(call), choices);
  write_row(call, token, choices);
}

template <Scoring kScoring>
__global__ void __launch_bounds__(kMostChunks* kWarpSize)
    block_kernel(const __grid_constant__ Pending<Call> pending) {
  __shared__ BlockMemory memory;
  let_next_kernel_start();
  const Call& call = pending.before_waiting();
  const int64_t token = block_in_grid();
  const int place = warp_in_block() * call.chunk_size + lane_in_warp();
  const bool has_expert = lane_in_warp() < call.chunk_size && place < call.experts;
  const int expert = has_expert ? place : 0;
  char* own_score = call.scores.at(token, expert);
  char* own_bias = call.bias.data + expert * call.bias.step;
  memory.clear(call);
  work_out_now(own_score, own_bias, call.ids.at(token), call.weights.at(token));
  pending.wait();

  const float score = read_real(call.scores_dtype, own_score);
  const float bias = call.bias.data != nullptr ? read_real(call.bias.dtype, own_bias) : 0;
  const uint64_t live = live_tokens(call);
  const Choice choice = choose_in_block<kScoring>(call, expert, has_expert, score, bias, memory);
  const float sum = call.renormalizes ? sum_of_routed(call, choice, memory) : 0;
  if (static_cast<uint64_t>(token) < live) {
    write_if_routed(call, token, choice, sum);
    if (warp_in_block() == 0) write_shared_experts(call, token);
  } else if (warp_in_block() == 0) {
    fill_row(call, token);
  }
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

template <Scoring kScoring>
__global__ void __launch_bounds__(kThreads, kTeamBlocks)
    team_kernel(const __grid_constant__ Pending<Call> pending) {
  __shared__ TeamBias bias;
  constexpr int kWarpTeams = kWarpSize / kTeamLanes;
  TeamMemory& memory = dynamic_shared<TeamMemory>()[thread_in_block() / kTeamLanes];
  let_next_kernel_start();
  const Call& call = pending.before_waiting();
  const int64_t token = whole_grid().thread() / kTeamLanes;
  const int first = 4 * lane_in_team();
  const int last_chunk_size = call.experts - (call.chunks - 1) * call.chunk_size;
  const int held =
      first >= call.chunk_size ? 0 : 4 * (call.chunks - (first < last_chunk_size ? 0 : 1));
  // The teams past the last token route it again, so that a warp's lanes stay together.
  char* own_scores = call.scores.at(min(token, call.tokens - 1), held > 0 ? first : 0);
  work_out_now(own_scores);
  pending.wait();

  const Run<kTeamHeld> scores(own_scores, call.scores_dtype, held, call.chunk_size);
  const uint64_t live = live_tokens(call);
  bias.fill(call);
  Softmax softmax;
  if (choose_in_team<kScoring>(call, scores, bias, held, memory, softmax)) {
    const bool is_padding = static_cast<uint64_t>(token) >= live;
    write_team_row<kScoring>(call, token, token < call.tokens && !is_padding, memory, softmax);
    if (token < call.tokens && is_padding) fill_row(call, token, kTeamLanes);
    return;
  }
  const int64_t first_token = token / kWarpTeams * kWarpTeams;
#pragma unroll 1
  for (int64_t each = first_token; each < min(first_token + kWarpTeams, call.tokens); ++each)
    route_by_rounds(call, each, live);
}

// Each lane holds up to kHeld keys in its registers.
template <Scoring kScoring, int kHeld>
__global__ void __launch_bounds__(kThreads)
    shortlist_kernel(const __grid_constant__ Pending<Call> pending) {
  auto* lists = dynamic_shared<Shortlist<kHeld>>();  // One for each warp.
  let_next_kernel_start();
  const Call& call = pending.before_waiting();
  // The shuffle tells the compiler that a warp's lanes stay together.
  const int warp = __shfl_sync(kAllLanes, warp_in_block(), 0);
  const int warps_a_block = static_cast<int>(blockDim.x) / kWarpSize;
  int64_t token = int64_t{block_in_grid()} * warps_a_block + warp;
  const bool is_spare = token >= call.tokens;
  const Share share(call);
  char* own_scores = call.scores.at(is_spare ? 0 : token, share.first);
  const int bias_count = call.bias.data != nullptr ? share.count : 0;
  char* own_bias = call.bias.data + (bias_count > 0 ? share.first * call.bias.step : 0);
  work_out_now(own_scores, own_bias);
  pending.wait();
  if (is_spare) return;

  // A row of padding is loaded too, so that nothing waits for the count.
  Run<kHeld> scores(own_scores, call.scores_dtype, share.count);
  const Run<kHeld> packed_bias(own_bias, call.bias.dtype, bias_count);
  const uint64_t live = live_tokens(call);
  float bias[kHeld];
  packed_bias.unpack(bias);
#pragma unroll
  for (int i = 0; i < kHeld; ++i) bias[i] = i / 4 * 4 < share.count ? bias[i] : -INFINITY;
  const int stride = static_cast<int>(gridDim.x) * warps_a_block;
  while (true) {
    if (__any_sync(kAllLanes, static_cast<uint64_t>(token) >= live)) {
      fill_row(call, token);
    } else {
      write_row(call, token,
                {choose_by_shortlist<kScoring>(call, scores, bias, share, lists[warp])});
    }
    token += stride;
    if (token >= call.tokens) return;
    own_scores += stride * call.scores.steps[0];
    scores = Run<kHeld>(own_scores, call.scores_dtype, share.count);
    __syncwarp();  // Every lane has done with the list.
  }
}

__global__ void __launch_bounds__(kThreads)
    rounds_kernel(const __grid_constant__ Pending<Call> pending) {
  const Call& call = pending.wait();
  const Team team = whole_grid();
  const uint64_t live = live_tokens(call);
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
Kernel<Call> shortlist_for(Scoring scoring, int threads) {
  return {
      for_scoring(scoring, []<Scoring kScoring>(
                               Constant<kScoring>) { return &shortlist_kernel<kScoring, kHeld>; }),
      threads, threads / kWarpSize * sizeof(Shortlist<kHeld>)};
}

void launch_blocks(const Call& call, Scoring scoring, cudaStream_t stream) {
  const Kernel<Call> kernel{
      for_scoring(scoring,
                  []<Scoring kScoring>(Constant<kScoring>) { return &block_kernel<kScoring>; }),
      call.chunks * kWarpSize};
  kernel.launch(call.tokens, stream, call);
}

void launch_teams(const Call& call, Scoring scoring, const CurrentDevice& device,
                  cudaStream_t stream) {
  const int64_t lanes = call.tokens * kTeamLanes;
  const int threads = threads_to_spread(lanes, kThreads, device);
  const Kernel<Call> kernel{
      for_scoring(scoring,
                  []<Scoring kScoring>(Constant<kScoring>) { return &team_kernel<kScoring>; }),
      threads, threads / kTeamLanes * sizeof(TeamMemory)};
  kernel.launch(ceil_div(lanes, threads), stream, call);
}

void launch_warps(const Call& call, Scoring scoring, bool by_rounds, const CurrentDevice& device,
                  cudaStream_t stream) {
  const int64_t lanes = saturating_multiply(call.tokens, kWarpSize);
  const int threads = threads_to_spread(lanes, kThreads, device);
  const int held = call.lane_experts;
  const Kernel<Call> kernel = by_rounds    ? Kernel<Call>{rounds_kernel, threads}
                              : held <= 4  ? shortlist_for<4>(scoring, threads)
                              : held <= 8  ? shortlist_for<8>(scoring, threads)
                              : held <= 16 ? shortlist_for<16>(scoring, threads)
                                           : shortlist_for<kMostHeld>(scoring, threads);
  kernel.launch_over(lanes, device, stream, call);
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
          .renormalizes = args.renormalize};
}

}  // namespace

LaunchInfo moe_gate(const MoeGateArgs& args, const LaunchOptions& options) {
  check(args);
  const Call call = call_of(args);
  const CurrentDevice device(args.scores.device);
  const bool has_quads = call.group_size % 4 == 0 && has_aligned_runs(args.scores, 4) &&
                         (!args.bias || has_aligned_runs(*args.bias, 4));
  const bool has_chunks = call.chunk_size <= kWarpSize && call.chunks <= kMostChunks &&
                          call.tokens > 0 && call.tokens <= kInt32Max;
  const int64_t multiprocessors = device.multiprocessors();
  const std::string_view variant = choose_variant(
      options.variant,
      {{"block", has_chunks, call.tokens <= multiprocessors},
       {"teams", has_chunks && has_quads && call.routed <= 2 * call.kept_chunks,
        call.tokens >= kLeastTeamTokens * multiprocessors},
       {"shortlist", has_quads && call.lane_experts <= kMostHeld && call.routed <= kWarpSize},
       {"rounds"}});
  if (variant == "block") {
    launch_blocks(call, args.scoring_func, options.stream);
  } else if (variant == "teams") {
    launch_teams(call, args.scoring_func, device, options.stream);
  } else {
    launch_warps(call, args.scoring_func, variant == "rounds", device, options.stream);
  }
  return {variant};
}

}  // namespace kvassay
