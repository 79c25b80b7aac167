#include "guard/group.h"

#include "optimized/device/launch.cuh"
#include "optimized/guard_step/guard_half.cuh"

namespace kvassay::guard {
namespace {

constexpr int kSweepThreads = 2 * kWarpSize;

struct SweepParams {
  GuardHalf halves[2];
  int half_count;
  const int64_t* slots;  // Each [count].
  const int64_t* positions;
  const int64_t* previous_slots;
  int64_t count;
};

template <class Hasher>
__global__ void __launch_bounds__(kSweepThreads)
    sweep_kernel(const __grid_constant__ Pending<SweepParams> pending) {
  const SweepParams& p = pending.wait();
  const GuardHalf& half = p.halves[block_in_grid() % p.half_count];
  const Team team{block_in_grid() / p.half_count, blocks_in_grid() / p.half_count};
  if (team.thread() == 0) half.count_call();
  if (team.warp() == 0) half.warp_count_slots(lane_in_warp() == 0 ? p.count : 0);
  auto* storage = dynamic_shared<typename Hasher::WarpStorage>() + warp_in_block();
  for (int64_t first = team.warp() * kWarpSize; first < p.count; first += team.threads()) {
    const int64_t i = first + lane_in_warp();
    const VerifyEntry entry =
        i < p.count
            ? VerifyEntry{__ldg(p.slots + i), __ldg(p.previous_slots + i), __ldg(p.positions + i)}
            : VerifyEntry{};
    warp_check_slot<Hasher>(half, i < p.count, entry, -1, storage, /*streams=*/true);
  }
}

template <class Hasher>
Kernel<SweepParams> sweep_with() {
  return {sweep_kernel<Hasher>, kSweepThreads,
          kSweepThreads / kWarpSize * sizeof(typename Hasher::WarpStorage)};
}

}  // namespace

Group::Group(const GuardGroup& group, const GuardConfig& config,
             const std::optional<Tensor>& true_tokens, const Mailbox& mailbox, Memory& memory) {
  const auto buffer = [&] { return memory.tensor(DType::kUint8, {group.slots, kCanarySlotBytes}); };
  args_.batch.req_to_token = config.req_to_token;
  args_.batch.full_to_swa_index_mapping = group.full_to_swa_index_mapping;
  args_.batch.swa_window_size = group.window;
  args_.k_head = buffer();
  args_.k_tail = buffer();
  if (!group.v_layers.empty()) {
    args_.v_head = buffer();
    args_.v_tail = buffer();
  }
  mailbox.connect(args_, extras_);
  args_.req_to_verify_expected_tokens = true_tokens;
  args_.kv_token_id_vs_position_offset = group.token_offset;
  args_.enable_chain_position_assert = config.check_positions;
  args_.real_kv_sources = group.k_layers;
  args_.real_kv_sources.insert(args_.real_kv_sources.end(), group.v_layers.begin(),
                               group.v_layers.end());
  args_.v_sources = std::ssize(group.v_layers);
  // The layers' read_bytes say how much of each is hashed.
  args_.real_kv_hash_mode =
      args_.real_kv_sources.empty() ? RealKvHashMode::kNone : RealKvHashMode::kAll;

  std::vector<KvSource> sources(args_.real_kv_sources.size());
  std::ranges::transform(args_.real_kv_sources, sources.begin(), [&](const RealKvSource& source) {
    return make_kv_source(source, args_.real_kv_hash_mode);
  });
  extras_.request_capacity = config.write_req_capacity;
  extras_.token_capacity = config.write_entry_capacity;
  if (std::ssize(sources) > kMaxRealKvSources)
    extras_.sources =
        static_cast<KvSource*>(memory.copy_of(sources.data(), sources.size() * sizeof(KvSource)));
  workspace_.bytes =
      guard_workspace_bytes(extras_.request_capacity, extras_.token_capacity, args_.v_head ? 2 : 1);
  workspace_.data = memory.tensor(DType::kUint8, {workspace_.bytes}).data;
}

void Group::head(const GuardBatch& batch, const Tensor& ones, cudaStream_t stream) {
  args_.batch.req_pool_indices = batch.req_pool_indices;
  args_.batch.prefix_lens = batch.prefix_lens.value_or(batch.positions);
  args_.batch.extend_seq_lens = batch.extend_seq_lens.value_or(ones);
  args_.input_ids = batch.input_ids;
  args_.positions = batch.positions;
  args_.out_cache_loc = batch.out_cache_loc;
  args_.expected_input_tokens = batch.expected_input_tokens;
  args_.expected_input_positions = batch.expected_input_positions;
  launch_guard_head(args_, extras_, {stream, workspace_});
}

void Group::tail(cudaStream_t stream) const {
  launch_guard_tail(args_, extras_, {stream, workspace_});
}

void Group::sweep(const GuardCache& cache, cudaStream_t stream) const {
  SweepParams params{.halves = {},
                     .half_count = args_.v_head ? 2 : 1,
                     .slots = cache.slots.as<const int64_t>(),
                     .positions = cache.positions.as<const int64_t>(),
                     .previous_slots = cache.previous_slots.as<const int64_t>(),
                     .count = cache.slots.shape[0]};
  for (int half = 0; half < params.half_count; ++half)
    params.halves[half] = make_guard_half(args_, extras_, GuardLaunch::kSweep, half == 1);
  const Kernel<SweepParams> kernel = choose_hasher(args_, {}) == "staged"
                                         ? sweep_with<StagedKvHasher>()
                                         : sweep_with<DirectKvHasher>();
  const CurrentDevice device(args_.k_head.device);
  const int64_t blocks = std::min(ceil_div(params.count, kSweepThreads),
                                  kernel.resident_blocks(device) / params.half_count);
  kernel.launch(params.half_count * std::max<int64_t>(blocks, 1), stream, params);
}

std::vector<Tensor> Group::buffers() const {
  if (!args_.v_head) return {args_.k_head, args_.k_tail};
  return {args_.k_head, args_.k_tail, *args_.v_head, *args_.v_tail};
}

}  // namespace kvassay::guard
