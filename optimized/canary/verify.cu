// A lane checks one entry at a time, and a warp hashes its 32 entries' KV bytes together.
#include "optimized/canary/canary.cuh"
#include "optimized/device/launch.cuh"
#include "optimized/ops.h"

namespace kvassay {
namespace {

constexpr int kDirectThreads = 256;
constexpr int kStagedThreads = 64;  // Two warps' stages fit the 48 KiB that any block may have.

struct Params {
  CanaryParams canary;
  const int64_t* slots;   // Each [capacity].
  const int64_t* tokens;  // Null if tokens are not checked.
  const int64_t* positions;
  const int64_t* previous_slots;
  int64_t capacity;
  const int32_t* num_valid;
  const int32_t* enable;
};

// A step reads its plan again. Of a large one the cache keeps more if a part is let go.
__device__ VerifyEntry load_entry(const Params& p, int64_t index) {
  return {__ldg(p.slots + index), __ldg(p.previous_slots + index), __ldg(p.positions + index),
          p.tokens != nullptr ? __ldcs(p.tokens + index) : -1};
}

template <class Hasher>
__device__ void warp_verify(const CanaryParams& canary, const VerifyEntry& entry, bool streams) {
  const bool slot_is_bad = !in_range(entry.slot, canary.usable_slots);
  const bool is_bad = entry.slot != 0 && (slot_is_bad || entry.previous >= canary.buffer.slots);
  const bool is_checked = entry.slot != 0 && !is_bad;

  // The stamps arrive while the KV bytes are hashed.
  const Stamp stored = is_checked ? canary.buffer.load(entry.slot) : Stamp{};
  const Link previous =
      is_checked && entry.previous > 0 ? canary.buffer.load_link(entry.previous) : Link{};
  auto* storage = dynamic_shared<typename Hasher::WarpStorage>() + warp_in_block();
  const uint64_t kv_hash =
      warp_hash_kv<Hasher>(canary.kv, is_checked ? entry.slot : -1, storage, streams);

  Violation violation{};
  if (is_checked) violation = compare(entry, stored, previous, kv_hash);
  if (is_bad) {
    violation = bad_index(slot_is_bad ? entry.slot : entry.previous, entry.position);
    flag_bad_data(canary.status);
  }
  canary.ring.warp_report(violation);
}

template <class Hasher, int kThreads>
__global__ void __launch_bounds__(kThreads)
    verify_kernel(const __grid_constant__ Pending<Params> pending) {
  const Params& p = pending.wait();
  const Team team = whole_grid();
  const bool enabled = __ldg(p.enable) != 0;
  const int64_t claimed = min(int64_t{__ldg(p.num_valid)}, p.capacity);
  const int64_t entries = enabled ? claimed : 0;

  // The last thread has the fewest entries, so it keeps the books.
  if (team.thread() == team.threads() - 1) {
    p.canary.count_call();
    const int32_t violations = p.canary.ring.read_count();
    if (entries > 0) p.canary.count_slots(entries);
    if (enabled && (entries < 0 || violations < 0)) flag_bad_data(p.canary.status);
  }
  // A lane loads its next entry while it checks this one.
  int64_t index = team.warp() * kWarpSize + lane_in_warp();
  VerifyEntry next = index < entries ? load_entry(p, index) : VerifyEntry{};
  while (index - lane_in_warp() < entries) {
    const VerifyEntry entry = next;
    index += team.warps() * kWarpSize;
    next = index < entries ? load_entry(p, index) : VerifyEntry{};
    warp_verify<Hasher>(p.canary, entry, entries * p.canary.kv.count > 2 * team.threads());
  }
}

}  // namespace

LaunchInfo verify(const VerifyArgs& args, const LaunchOptions& options) {
  check(args);
  const VerifyPlan& plan = args.plan;
  const Params params{.canary = make_canary_params(args.context, args.status),
                      .slots = plan.verify_slot_indices.as<const int64_t>(),
                      .tokens = args.check_verify_expected_token
                                    ? plan.verify_expected_tokens.as<const int64_t>()
                                    : nullptr,
                      .positions = plan.verify_expected_positions.as<const int64_t>(),
                      .previous_slots = plan.verify_prev_slot_indices.as<const int64_t>(),
                      .capacity = plan.verify_slot_indices.shape[0],
                      .num_valid = plan.verify_num_valid.as<const int32_t>(),
                      .enable = plan.enable.as<const int32_t>()};
  const std::string_view variant = choose_hasher(params.canary.kv, options.variant);
  const Kernel<Params> kernel =
      variant == "staged"
          ? Kernel<Params>{verify_kernel<StagedKvHasher, kStagedThreads>, kStagedThreads,
                           kStagedThreads / kWarpSize * sizeof(StagedKvHasher::WarpStorage)}
          : Kernel<Params>{verify_kernel<DirectKvHasher, kDirectThreads>, kDirectThreads};

  const CurrentDevice device(args.context.canary_buf.device);
  const int64_t blocks = std::clamp<int64_t>(ceil_div(params.capacity, kernel.threads), 1,
                                             kernel.resident_blocks(device));
  kernel.launch(blocks, options.stream, params);
  return {variant};
}

}  // namespace kvassay
