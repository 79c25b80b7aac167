// Only a request's hash chain is serial, so nothing else waits on it. In the first blocks a warp
// owns a request: its lanes load, check and store a tile of tokens together, and one lane runs the
// chain over shared memory while the next tile arrives. The other blocks hash the KV bytes of all
// tokens at once. The two teams store different fields of a slot, so neither waits for the other.
#include "optimized/device/canary.cuh"
#include "optimized/device/launch.cuh"
#include "optimized/ops.h"

namespace kvassay {
namespace {

constexpr int kThreads = 64;
constexpr int kWarps = kThreads / kWarpSize;
constexpr int kTokensPerLane = 4;
constexpr int kTileTokens = kTokensPerLane * kWarpSize;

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
  int chain_blocks;
};

struct Entry {
  int64_t slot = -1;
  int64_t token = 0;
  int64_t position = 0;
  int64_t expected_token = 0;
  int64_t expected_position = 0;
};

struct LaneEntries {
  Entry entries[kTokensPerLane];
};

// The entries of a tile that are written, in order and without gaps.
struct ChainTile {
  longlong2 inputs[kTileTokens];    // token, position
  longlong2 expected[kTileTokens];  // token, position
  int64_t slots[kTileTokens];
  uint64_t hashes[kTileTokens];
};

// What a request carries from one tile to the next.
struct Chain {
  uint64_t hash;  // Only lane 0 keeps this up to date.
  int64_t last_position;
  bool checks_positions;
};

__device__ LaneEntries load_tile(const Params& p, int64_t begin, int64_t end) {
  LaneEntries lane;
#pragma unroll
  for (int i = 0; i < kTokensPerLane; ++i) {
    const int64_t index = begin + int64_t{i} * kWarpSize + lane_in_warp();
    if (index >= end) break;
    Entry& entry = lane.entries[i];
    entry.slot = __ldg(p.slots + index);
    entry.token = __ldg(p.tokens + index);
    entry.position = __ldg(p.positions + index);
    if (p.expected_tokens != nullptr) {
      entry.expected_token = __ldg(p.expected_tokens + index);
      entry.expected_position = __ldg(p.expected_positions + index);
    }
  }
  return lane;
}

struct TileCounts {
  int written = 0;
  int bad = 0;
};

// Moves the entries that will be written to `tile`, and reports those with a bad slot.
__device__ TileCounts pack_tile(const CanaryParams& canary, const LaneEntries& lane, int64_t length,
                                ChainTile& tile) {
  TileCounts counts;
#pragma unroll
  for (int i = 0; i < kTokensPerLane; ++i) {
    if (int64_t{i} * kWarpSize >= length) break;
    const Entry& entry = lane.entries[i];
    const bool is_written = in_range(entry.slot, canary.usable_slots);
    const unsigned writers = __ballot_sync(kAllLanes, is_written);
    if (is_written) {
      const int place = counts.written + lanes_before(writers);
      tile.inputs[place] = make_longlong2(entry.token, entry.position);
      tile.expected[place] = make_longlong2(entry.expected_token, entry.expected_position);
      tile.slots[place] = entry.slot;
    }
    counts.written += __popc(writers);

    const bool is_bad = entry.slot >= canary.usable_slots;
    if (const unsigned bad_lanes = __ballot_sync(kAllLanes, is_bad); bad_lanes != 0) {
      counts.bad += __popc(bad_lanes);
      flag_bad_data(canary.status);
      canary.ring.warp_report(is_bad ? bad_index(entry.slot, entry.position) : Violation{});
    }
  }
  return counts;
}

__device__ uint64_t run_chain(ChainTile& tile, int count, uint64_t hash) {
#pragma unroll 8
  for (int i = 0; i < count; ++i) {
    tile.hashes[i] = hash;
    const longlong2 input = tile.inputs[i];
    hash = next_chain_hash(hash, input.x, input.y);
  }
  return hash;
}

__device__ Violation check_input(int64_t slot, const Link& link, longlong2 expected) {
  int64_t reasons = 0;
  if (link.token != expected.x) reasons |= kReasonWriteToken;
  if (link.position != expected.y) reasons |= kReasonWritePosition;
  return {slot,       link.position,  link.token,
          expected.x, link.prev_hash, static_cast<uint64_t>(expected.y),
          reasons};
}

__device__ Violation check_position(int64_t slot, const Link& link, int64_t last_position) {
  const int64_t wanted = wrapping_add(last_position, 1);
  return {slot,
          link.position,
          link.token,
          link.token,
          link.prev_hash,
          static_cast<uint64_t>(wanted),
          link.position != wanted ? kReasonWritePosition : 0};
}

__device__ void store_tile(const Params& p, const ChainTile& tile, int count, const Chain& chain) {
  const CanaryParams& canary = p.canary;
  for (int first = 0; first < count; first += kWarpSize) {
    const int place = first + lane_in_warp();
    Violation wrong_input{};
    Violation wrong_position{};
    if (place < count) {
      const int64_t slot = tile.slots[place];
      const Link link{tile.inputs[place].x, tile.inputs[place].y, tile.hashes[place]};
      if (canary.kv.count == 0) {
        canary.buffer.store(slot, {link, 0});
      } else {
        canary.buffer.store_link(slot, link);
      }
      wrong_input = check_input(slot, link, tile.expected[place]);
      wrong_position =
          check_position(slot, link, place == 0 ? chain.last_position : tile.inputs[place - 1].y);
    }
    if (p.expected_tokens != nullptr) canary.ring.warp_report(wrong_input);
    if (chain.checks_positions) canary.ring.warp_report(wrong_position);
  }
}

__device__ Chain start_chain(const Params& p, int64_t seed) {
  const CanaryParams& canary = p.canary;
  if (seed >= canary.buffer.slots) {
    flag_bad_data(canary.status);
    canary.ring.warp_report(lane_in_warp() == 0 ? bad_index(seed, -1) : Violation{});
  }
  if (!in_range(seed, canary.buffer.slots)) return {kHeadHash, 0, false};
  const Link link = canary.buffer.load_link(seed);
  return {link.hash_after(), link.position, __ldg(p.check_positions) != 0};
}

// Returns how many entries were not skipped.
__device__ int64_t write_request(const Params& p, int64_t seed, int64_t begin, int64_t end,
                                 ChainTile& tile) {
  LaneEntries next = load_tile(p, begin, end);
  Chain chain = start_chain(p, seed);
  int64_t counted = 0;
  for (; begin < end; begin += kTileTokens) {
    const TileCounts counts = pack_tile(p.canary, next, end - begin, tile);
    counted += counts.written + counts.bad;
    next = load_tile(p, begin + kTileTokens, end);
    __syncwarp();  // The tile is packed, and every lane has read the seed that a store may replace.
    if (lane_in_warp() == 0) chain.hash = run_chain(tile, counts.written, chain.hash);
    __syncwarp();  // The hashes are ready.
    store_tile(p, tile, counts.written, chain);
    if (counts.written > 0) chain.last_position = tile.inputs[counts.written - 1].y;
    __syncwarp();  // The next tile overwrites this one.
  }
  return counted;
}

__device__ void write_chains(const Params& p, int64_t requests, Team team, ChainTile& tile) {
  int64_t counted = 0;
  // The plan's rows exist up to its capacity, so these loads need not wait for the request count.
  for (int64_t request = team.warp(); request < p.capacity; request += team.warps()) {
    const int64_t begin = __ldg(p.offsets + request);
    const int64_t end = __ldg(p.offsets + request + 1);
    const int64_t seed = __ldg(p.seeds + request);
    if (request >= requests) break;
    if (begin == end) continue;
    if (begin < 0 || end < begin || end > p.token_count) {
      flag_bad_data(p.canary.status);
    } else {
      counted += write_request(p, seed, begin, end, tile);
    }
  }
  if (lane_in_warp() == 0 && counted > 0) p.canary.count_slots(counted);
}

// Offsets that never decrease make the live tokens one run, so no token needs its request.
template <class Hasher>
__device__ void write_kv_hashes(const Params& p, int64_t requests, Team team,
                                typename Hasher::WarpStorage& storage) {
  const int64_t begin = min(max(__ldg(p.offsets), int64_t{0}), p.token_count);
  const int64_t end = min(__ldg(p.offsets + requests), p.token_count);
  for (int64_t first = begin + team.warp() * kWarpSize; first < end;
       first += team.warps() * kWarpSize) {
    const int64_t index = first + lane_in_warp();
    const int64_t named = index < end ? __ldg(p.slots + index) : -1;
    const int64_t slot = named < p.canary.usable_slots ? named : -1;
    const uint64_t hash = warp_hash_kv<Hasher>(p.canary.kv, slot, &storage);
    if (slot >= 0) p.canary.buffer.store_kv_hash(slot, hash);
  }
}

template <class Hasher>
union WarpStorage {
  ChainTile chain;
  typename Hasher::WarpStorage kv;
};

template <class Hasher>
__global__ void __launch_bounds__(kThreads) write_kernel(const __grid_constant__ Params p) {
  const int64_t claimed = __ldg(p.num_valid);
  const bool count_is_bad = claimed < 0 || claimed > p.capacity;
  const int64_t requests = count_is_bad ? 0 : claimed;
  WarpStorage<Hasher>& storage = dynamic_shared<WarpStorage<Hasher>>()[warp_in_block()];

  // The last block only keeps the books, so that no chain waits for its atomics.
  const int block = block_in_grid();
  const int hash_blocks = blocks_in_grid() - 1 - p.chain_blocks;
  if (block < p.chain_blocks) {
    write_chains(p, requests, {block, p.chain_blocks}, storage.chain);
  } else if (block - p.chain_blocks < hash_blocks) {
    write_kv_hashes<Hasher>(p, requests, {block - p.chain_blocks, hash_blocks}, storage.kv);
  } else if (thread_in_block() == 0) {
    p.canary.count_call();
    if (p.canary.ring.read_count() < 0 || count_is_bad) flag_bad_data(p.canary.status);
  }
}

template <class Hasher>
Kernel<Params> kernel_with() {
  return {write_kernel<Hasher>, kThreads, kWarps * sizeof(WarpStorage<Hasher>)};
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
                .chain_blocks = 0};
  const std::string_view variant = choose_hasher(params.canary.kv, options.variant);
  const Kernel<Params> kernel =
      variant == "staged" ? kernel_with<StagedKvHasher>() : kernel_with<DirectKvHasher>();

  const CurrentDevice device(args.context.canary_buf.device);
  const int64_t resident = kernel.resident_blocks(device);
  params.chain_blocks = static_cast<int>(std::min(ceil_div(params.capacity, kWarps), resident));
  const int64_t hash_blocks =
      params.canary.kv.count > 0 ? std::min(ceil_div(params.token_count, kThreads), resident) : 0;
  kernel.launch(params.chain_blocks + hash_blocks + 1, options.stream, params);
  return {variant};
}

}  // namespace kvassay
