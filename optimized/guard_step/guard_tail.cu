// The launch after a forward pass. Its writers take any 32 tokens at once, since the head has
// recorded their chains. Only a request whose seed differs from the head's has its chain run again.
#include "optimized/guard_step/guard_step.cuh"

namespace kvassay {
namespace {

constexpr int kDirectThreads = kMostSummingThreads;
constexpr int kStagedThreads = 2 * kWarpSize;

template <class Hasher, int kThreads>
struct Storage {
  union Warp {
    typename Hasher::WarpStorage kv;
    ChainTile chain;
  };

  Warp warps[kThreads / kWarpSize];
  Roster<int, kThreads> roster;
};

// Stores only the links: other warps store these slots' KV hashes.
__device__ void warp_rechain(const StepParams& p, const GuardHalf& half, const Scratch& scratch,
                             int64_t index, ChainTile& tile) {
  const RequestRecord request = scratch.requests[index];
  Chain chain = seeded_chain(p, half, request.seed);
  ChainHash hash(chain.hash);
  for (int64_t first = 0; first < request.length; first += kWarpSize) {
    const int64_t place = first + lane_in_warp();
    const WriteEntry entry =
        place < request.length ? scratch.tokens[request.begin + place].entry : WriteEntry{};
    const PackedEntry packed = pack_tile(entry, half.slots, tile);
    __syncwarp();  // The tile is packed.
    if (lane_in_warp() == 0) run_chain(tile, hash);
    __syncwarp();  // And now it is hashed.
    const Chain own = unpack_tile(packed, tile, chain);
    if (in_range(entry.slot, half.slots))
      half.buffer().store_link(entry.slot, {entry.token, entry.position, own.hash});
    warp_check_write(half, entry, own, request.row);
  }
}

template <class Hasher, class Warp>
__device__ void write_tokens(const StepParams& p, const GuardHalf& half, const Scratch& scratch,
                             Team team, Warp& storage) {
  const int64_t live = *scratch.live_tokens;
  for (int64_t first = team.warp() * kWarpSize; first < live; first += team.threads()) {
    const int64_t index = first + lane_in_warp();
    const TokenRecord token = index < live ? scratch.tokens[index] : TokenRecord{};
    const WriteEntry& entry = token.entry;
    const bool is_written = in_range(entry.slot, half.slots);
    const RequestRecord request =
        index < live ? scratch.requests[token.request] : RequestRecord{0, -1, kHeadHash, 0, -1, 0};
    const Chain seeded = seeded_chain(p, half, request.seed);
    const bool agrees =
        seeded.hash == request.seed_hash && seeded.last_position == request.seed_position;

    const uint64_t kv_hash =
        warp_hash_layers<Hasher>(half, is_written ? entry.slot : -1, &storage.kv);
    if (is_written && agrees)
      half.buffer().store(entry.slot, {{entry.token, entry.position, token.hash}, kv_hash});
    if (is_written && !agrees) half.buffer().store_kv_hash(entry.slot, kv_hash);

    const bool leads = index == request.begin;
    warp_check_write(half, agrees ? entry : WriteEntry{},
                     {token.hash, token.last_position, seeded.checks_positions}, request.row);
    warp_report_request(half, leads && request.seed >= half.slots, request.seed, request.row);
    half.warp_count_slots(entry.slot >= 0 ? 1 : 0);
    for (unsigned lanes = __ballot_sync(kAllLanes, leads && !agrees); lanes != 0;
         lanes &= lanes - 1) {
      const int lane = __ffs(static_cast<int>(lanes)) - 1;
      warp_rechain(p, half, scratch, __shfl_sync(kAllLanes, token.request, lane), storage.chain);
    }
  }
}

template <class Hasher, int kThreads, int kLeastBlocks>
__global__ void __launch_bounds__(kThreads, kLeastBlocks)
    guard_tail_kernel(const __grid_constant__ Pending<StepParams> pending) {
  const StepParams& p = pending.wait();
  auto& storage = *dynamic_shared<Storage<Hasher, kThreads>>();
  auto& own = storage.warps[warp_in_block()];
  const StepParams::Role role = p.role();
  const GuardHalf& half = p.halves[role.half];
  const Scratch& scratch = p.scratch[role.half];
  if (role.verifiers.block < 0) return write_tokens<Hasher>(p, half, scratch, role.writers, own);
  verify_prefixes<Hasher>(p, half, role.verifiers, storage.roster, &own.kv,
                          [&](int index) { return scratch.prefixes[index]; });
}

template <class Hasher, int kThreads, int kLeastBlocks>
Kernel<StepParams> kernel_with() {
  return {guard_tail_kernel<Hasher, kThreads, kLeastBlocks>, kThreads,
          sizeof(Storage<Hasher, kThreads>)};
}

}  // namespace

LaunchInfo launch_guard_tail(const GuardStepArgs& args, const GuardExtras& extras,
                             const LaunchOptions& options) {
  const std::string_view variant = choose_hasher(args, options.variant);
  const bool hashes =
      args.real_kv_hash_mode != RealKvHashMode::kNone && !args.real_kv_sources.empty();
  const Kernel<StepParams> kernel = variant == "staged"
                                        ? kernel_with<StagedKvHasher, kStagedThreads, 6>()
                                    : hashes ? kernel_with<DirectKvHasher, kDirectThreads, 3>()
                                             : kernel_with<NoKvHasher, kDirectThreads, 4>();
  const CurrentDevice device(args.k_head.device);
  const StepParams params =
      make_step_params(args, extras, GuardLaunch::kTail, options.workspace, kernel, device,
                       ceil_div(args.input_ids.shape[0], kernel.threads));
  kernel.launch(blocks_of(params), options.stream, params);
  return {variant};
}

}  // namespace kvassay
