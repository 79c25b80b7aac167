// Only a request's hash chain is serial, so nothing else waits on it. The blocks form teams, which
// store different slots or different fields of a slot, and so never wait for each other:
// - one hashes the KV bytes of all tokens at once;
// - one gives each short request a thread;
// - one gives each longer request a block. One warp does nothing but run the chain over shared
//   memory, while the other checks and stores the tile before it, and loads the tile after it.
#include "optimized/canary/canary.cuh"
#include "optimized/canary/chain.cuh"
#include "optimized/device/launch.cuh"
#include "optimized/ops.h"

namespace kvassay {
namespace {

constexpr int kThreads = 2 * kWarpSize;
constexpr int kMostShortTokens = 4;

struct Params {
  CanaryParams canary;
  const int64_t* offsets;  // [capacity + 1]
  const int64_t* seeds;    // [capacity]; negative starts a chain
  int64_t capacity;
  const int32_t* num_valid;
  const int32_t* check_positions;
  const int64_t* tokens;  // Each [token_count].
  const int64_t* positions;
  const int64_t* slots;               // Negative is skipped.
  const int64_t* expected_tokens;     // Null without the input assert.
  const int64_t* expected_positions;  // Null without the input assert.
  int64_t token_count;
  int hash_blocks;
  int short_blocks;
  int long_blocks;
};

__device__ WriteEntry load_entry(const Params& p, int64_t index) {
  WriteEntry entry{__ldg(p.slots + index), __ldg(p.tokens + index), __ldg(p.positions + index)};
  if (p.expected_tokens != nullptr) {
    entry.expected_token = __ldg(p.expected_tokens + index);
    entry.expected_position = __ldg(p.expected_positions + index);
  }
  return entry;
}

struct Request {
  int64_t begin = 0;
  int64_t length = 0;  // 0 unless it is live and its offsets are sound.
  int64_t seed = -1;
};

// Negative if the plan's count is bad.
__device__ int live_requests(const Params& p) {
  const int claimed = __ldg(p.num_valid);
  return claimed <= p.capacity ? claimed : -1;
}

__device__ Request load_request(const Params& p, int64_t index, int live) {
  // The plan's rows exist up to its capacity, so these loads need not wait for the count.
  if (index >= p.capacity) return {};
  const int64_t begin = __ldg(p.offsets + index);
  const int64_t end = __ldg(p.offsets + index + 1);
  const int64_t seed = __ldg(p.seeds + index);
  if (index >= live || begin == end) return {};
  if (begin < 0 || end < begin || end > p.token_count) {
    flag_bad_data(p.canary.status);
    return {};
  }
  return {begin, end - begin, seed};
}

__device__ Chain start_chain(const Params& p, int64_t seed) {
  if (!in_range(seed, p.canary.buffer.slots)) return {kHeadHash, 0, false};
  const Link link = p.canary.buffer.load_link(seed);
  return {link.hash_after(), link.position, __ldg(p.check_positions) != 0};
}

// A whole warp calls this and warp_store().
__device__ void warp_check_seed(const CanaryParams& canary, int64_t seed) {
  const bool is_bad = seed >= canary.buffer.slots;
  if (is_bad) flag_bad_data(canary.status);
  canary.ring.warp_report(is_bad ? bad_index(seed, -1) : Violation{});
}

// `chain` is as the entry finds it. Returns how many of the warp's entries were not skipped.
__device__ int warp_store(const Params& p, const WriteEntry& entry, const Chain& chain) {
  const CanaryParams& canary = p.canary;
  const Link link{entry.token, entry.position, chain.hash};
  const int64_t next_position = wrapping_add(chain.last_position, 1);
  int64_t input_reasons = 0;
  int64_t chain_reasons = 0;
  const bool is_bad = entry.slot >= canary.usable_slots;
  if (in_range(entry.slot, canary.usable_slots)) {
    if (canary.kv.count == 0) {
      canary.buffer.store(entry.slot, {link, 0});
    } else {
      canary.buffer.store_link(entry.slot, link);
    }
    if (p.expected_tokens != nullptr) {
      if (entry.token != entry.expected_token) input_reasons |= kReasonWriteToken;
      if (entry.position != entry.expected_position) input_reasons |= kReasonWritePosition;
    }
    if (chain.checks_positions && entry.position != next_position)
      chain_reasons = kReasonWritePosition;
  }

  if (__any_sync(kAllLanes, is_bad || input_reasons != 0 || chain_reasons != 0) != 0) {
    const auto violation = [&](int64_t token, int64_t position, int64_t reasons) {
      return Violation{entry.slot, entry.position, entry.token,
                       token,      chain.hash,     static_cast<uint64_t>(position),
                       reasons};
    };
    if (is_bad) flag_bad_data(canary.status);
    canary.ring.warp_report(
        is_bad ? bad_index(entry.slot, entry.position)
               : violation(entry.expected_token, entry.expected_position, input_reasons));
    canary.ring.warp_report(violation(entry.token, next_position, chain_reasons));
  }
  return __popc(__ballot_sync(kAllLanes, entry.slot >= 0));
}

__device__ void write_short_requests(const Params& p, Team team) {
  const int live = live_requests(p);
  int64_t first = team.warp() * kWarpSize;
  do {
    Request request = load_request(p, first + lane_in_warp(), live);
    if (request.length > kMostShortTokens) request = {};
    const auto entry_at = [&](int i) {
      return i < request.length ? load_entry(p, request.begin + i) : WriteEntry{};
    };
    WriteEntry entry = entry_at(0);
    Chain chain = start_chain(p, request.seed);
    int counted = 0;
    for (int i = 1;; ++i) {
      counted += warp_store(p, entry, chain);
      if (__all_sync(kAllLanes, i >= request.length) != 0) break;
      const WriteEntry written = entry;
      entry = entry_at(i);
      if (!in_range(written.slot, p.canary.usable_slots)) continue;
      chain.hash = next_chain_hash(chain.hash, written.token, written.position);
      chain.last_position = written.position;
    }
    if (lane_in_warp() == 0) p.canary.count_slots(counted);
    warp_check_seed(p.canary, request.seed);
    first += team.warps() * kWarpSize;
  } while (first < live);
}

struct ChainStorage {
  ChainTile tiles[2];
};

// In step s, tile s is packed, tile s - 1 is hashed and tile s - 2 is stored.
__device__ void write_long_request(const Params& p, const Request& request, ChainStorage& storage) {
  const bool runs_chain = thread_in_block() == 0;
  const bool moves_tiles = warp_in_block() == 1;
  const int64_t tiles = ceil_div(request.length, kWarpSize);
  const auto entry_of = [&](int64_t tile) {
    const int64_t place = tile * kWarpSize + lane_in_warp();
    return moves_tiles && place < request.length ? load_entry(p, request.begin + place)
                                                 : WriteEntry{};
  };
  WriteEntry loaded = entry_of(0);
  Chain chain = start_chain(p, request.seed);
  ChainHash hash(chain.hash);
  PackedEntry hashed;
  PackedEntry packed;
  int64_t counted = 0;
  for (int64_t step = 0; step < tiles + 2; ++step) {
    if (moves_tiles) {
      ChainTile& tile = storage.tiles[step % 2];
      if (step >= 2) counted += warp_store(p, hashed.entry, unpack_tile(hashed, tile, chain));
      hashed = packed;
      packed = pack_tile(loaded, p.canary.usable_slots, tile);
      loaded = entry_of(step + 1);
    } else if (runs_chain && step > 0) {
      run_chain(storage.tiles[(step - 1) % 2], hash);
    }
    __syncthreads();  // The two warps swap tiles.
  }
  if (!moves_tiles) return;
  if (lane_in_warp() == 0) p.canary.count_slots(counted);
  warp_check_seed(p.canary, lane_in_warp() == 0 ? request.seed : -1);
}

// Each lane looks at one of the block's requests, so that short and empty ones cost next to
// nothing.
__device__ void write_long_requests(const Params& p, Team team, ChainStorage& storage) {
  const int live = live_requests(p);
  int64_t first = team.block;
  do {
    const Request own = load_request(p, first + int64_t{lane_in_warp()} * team.blocks, live);
    unsigned lanes = __ballot_sync(kAllLanes, own.length > kMostShortTokens);
    for (; lanes != 0; lanes &= lanes - 1) {
      const auto shared = [&](int64_t value) {
        return __shfl_sync(kAllLanes, value, __ffs(static_cast<int>(lanes)) - 1);
      };
      write_long_request(p, {shared(own.begin), shared(own.length), shared(own.seed)}, storage);
    }
    first += int64_t{kWarpSize} * team.blocks;
  } while (first < live);
}

// Offsets that never decrease make the live tokens one run, so no token needs its request.
template <class Hasher>
__device__ void write_kv_hashes(const Params& p, Team team, typename Hasher::WarpStorage& storage) {
  const auto slot_at = [&](int64_t index) {
    return index < p.token_count ? __ldg(p.slots + index) : -1;
  };
  int64_t first = team.warp() * kWarpSize;
  // The run nearly always starts at 0, and then this arrives while its ends are looked up.
  int64_t slot = slot_at(first + lane_in_warp());
  const int64_t begin = min(__ldg(p.offsets), p.token_count);
  const int64_t end = min(__ldg(p.offsets + max(live_requests(p), 0)), p.token_count);
  if (begin > 0) {
    first += begin;
    slot = slot_at(first + lane_in_warp());
  }
  while (first < end) {
    if (first + lane_in_warp() >= end || slot >= p.canary.usable_slots) slot = -1;
    const uint64_t hash = warp_hash_kv<Hasher>(p.canary.kv, slot, &storage);
    if (slot >= 0) p.canary.buffer.store_kv_hash(slot, hash);
    first += team.warps() * kWarpSize;
    slot = slot_at(first + lane_in_warp());
  }
}

template <class Hasher>
union Storage {
  ChainStorage chain;
  typename Hasher::WarpStorage kv[kThreads / kWarpSize];
};

template <class Hasher>
__global__ void __launch_bounds__(kThreads)
    write_kernel(const __grid_constant__ Pending<Params> pending) {
  const Params& p = pending.wait();
  Storage<Hasher>& storage = *dynamic_shared<Storage<Hasher>>();
  // The first block only keeps the books, so that no chain waits for its atomics.
  const Team shorts{block_in_grid() - 1, p.short_blocks};
  const Team hashers{shorts.block - shorts.blocks, p.hash_blocks};
  const Team longs{hashers.block - hashers.blocks, p.long_blocks};
  if (longs.block >= 0) {
    write_long_requests(p, longs, storage.chain);
  } else if (hashers.block >= 0) {
    write_kv_hashes<Hasher>(p, hashers, storage.kv[warp_in_block()]);
  } else if (shorts.block >= 0) {
    write_short_requests(p, shorts);
  } else if (thread_in_block() == 0) {
    p.canary.count_call();
    if (p.canary.ring.read_count() < 0 || live_requests(p) < 0) flag_bad_data(p.canary.status);
  }
}

template <class Hasher>
Kernel<Params> kernel_with() {
  return {write_kernel<Hasher>, kThreads, sizeof(Storage<Hasher>)};
}

}  // namespace

LaunchInfo write(const WriteArgs& args, const LaunchOptions& options) {
  check(args);
  Params params{.canary = make_canary_params(args.context, args.status),
                .offsets = args.plan.write_offsets.as<const int64_t>(),
                .seeds = args.plan.write_seed_slot_indices.as<const int64_t>(),
                .capacity = args.plan.write_seed_slot_indices.shape[0],
                .num_valid = args.plan.write_num_valid_reqs.as<const int32_t>(),
                .check_positions = args.enable_chain_position_assert.as<const int32_t>(),
                .tokens = args.input_ids.as<const int64_t>(),
                .positions = args.positions.as<const int64_t>(),
                .slots = args.out_cache_loc.as<const int64_t>(),
                .expected_tokens = data_or_null<const int64_t>(args.expected_input_tokens),
                .expected_positions = data_or_null<const int64_t>(args.expected_input_positions),
                .token_count = args.input_ids.shape[0],
                .hash_blocks = 0,
                .short_blocks = 0,
                .long_blocks = 0};
  const std::string_view variant = choose_hasher(params.canary.kv, options.variant);
  const Kernel<Params> kernel =
      variant == "staged" ? kernel_with<StagedKvHasher>() : kernel_with<DirectKvHasher>();

  const CurrentDevice device(args.context.canary_buf.device);
  const int64_t resident = kernel.resident_blocks(device);
  const auto team_of = [&](int64_t blocks, int64_t most) {
    return static_cast<int>(std::min(blocks, most));
  };
  params.short_blocks = team_of(ceil_div(params.capacity, kThreads), resident);
  // The hashers leave room for the chains, which take longer.
  if (params.canary.kv.count > 0) {
    params.hash_blocks = team_of(ceil_div(params.token_count, kThreads), ceil_div(2 * resident, 3));
  }
  if (params.token_count > kMostShortTokens) {
    const int64_t most_long = params.token_count / (kMostShortTokens + 1);
    params.long_blocks = team_of(std::max(most_long, params.capacity / kWarpSize),
                                 std::min(params.capacity, resident));
  }
  kernel.launch(1 + params.short_blocks + params.hash_blocks + params.long_blocks, options.stream,
                params);
  return {variant};
}

}  // namespace kvassay
