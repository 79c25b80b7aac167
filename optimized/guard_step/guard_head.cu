// The launch before a forward pass. Its writers give a short request a thread and a longer one
// two warps, and record the batch and its chains for the tail.
#include "optimized/guard_step/guard_step.cuh"

namespace kvassay {
namespace {

constexpr int kThreads = kMostSummingThreads;
constexpr int kPairs = kThreads / (2 * kWarpSize);
constexpr int kMostShortTokens = 4;

struct Params {
  StepParams step;
  const int64_t* rows;  // Each [requests]. Row 0 is padding.
  const int64_t* prefix_lens;
  const int64_t* extend_lens;
  int64_t window;         // Positive; the largest int64 for none.
  const int64_t* tokens;  // Each [token_count].
  const int64_t* positions;
  const int64_t* slots;
  const int64_t* expected_tokens;  // Without the input check, the inputs themselves.
  const int64_t* expected_positions;
  int64_t token_count;
};

struct Storage {
  union {
    Roster<int, kThreads> tiles;
    Roster<int64_t, kThreads> tokens;
  };
  ChainTile chains[kPairs][2];
};

// A row or a length that the table lacks leaves the request without a prefix.
__device__ Prefix prefix_of(const Params& p, int64_t row, int64_t length) {
  const bool is_held = row != 0 && length > 0 && p.step.slots.holds(row, length - 1);
  if (!is_held) return {row};
  return {row, static_cast<int32_t>(length - min(length, p.window)), static_cast<int32_t>(length)};
}

__device__ WriteEntry load_entry(const Params& p, int64_t index) {
  return {__ldg(p.slots + index), __ldg(p.tokens + index), __ldg(p.positions + index),
          __ldg(p.expected_tokens + index), __ldg(p.expected_positions + index)};
}

class Writer {
 public:
  __device__ Writer(const Params& p, int half, Storage& storage)
      : p_(p), half_(p.step.halves[half]), scratch_(p.step.scratch[half]), storage_(storage) {}

  // The blocks take turns at the chunks' short requests, and all share the long ones.
  __device__ void run(Team team) {
    int64_t total = 0;
    int turn = team.block;
    for (first_ = 0; first_ < p_.step.requests; first_ += kThreads) {
      const int count = min(p_.step.requests - first_, kThreads);
      const bool is_live = thread_in_block() < count;
      const int index = first_ + thread_in_block();
      const int64_t row = is_live ? __ldg(p_.rows + index) : 0;
      const int64_t length = is_live ? __ldg(p_.prefix_lens + index) : 0;
      const int64_t claimed = is_live ? __ldg(p_.extend_lens + index) : 0;
      const int64_t extend = row == 0 ? 0 : max(claimed, int64_t{0});
      const Prefix prefix = prefix_of(p_, row, length);
      storage_.tokens.enrol(prefix, min(extend, p_.token_count + 1), count, total);

      if (turn == 0 && warp_in_block() * kWarpSize < count) {
        if (is_live) scratch_.prefixes[index] = prefix;
        write_short(is_live);
        const bool row_is_bad = !in_range(row, p_.step.slots.rows);
        warp_report_request(half_,
                            row != 0 && (row_is_bad || !in_range(length, p_.step.slots.cols + 1)),
                            row_is_bad ? row : length, row);
        const bool runs_out =
            extend > 0 && storage_.tokens.offsets[thread_in_block() + 1] > p_.token_count;
        warp_report_request(half_, runs_out || (row != 0 && claimed < 0), claimed, row);
      }
      write_long(team, count);
      turn = (turn == 0 ? team.blocks : turn) - 1;
    }
    if (team.thread() == 0) *scratch_.live_tokens = min(total, p_.token_count);
    if (__any_sync(kAllLanes, counted_ > 0) != 0) half_.warp_count_slots(counted_);
  }

 private:
  // Of a request in the roster. Its tokens are cut off where the inputs end.
  __device__ int64_t begin_of(int request) const {
    return min(storage_.tokens.offsets[request], p_.token_count);
  }
  __device__ int64_t length_of(int request) const {
    return begin_of(request + 1) - begin_of(request);
  }
  __device__ int64_t seed_of(int request) const {
    const Prefix& prefix = storage_.tokens.prefixes[request];
    if (prefix.end == 0) return -1;
    return half_.translate(__ldg(p_.step.slots.at(prefix.row, prefix.end - 1)));
  }
  __device__ int64_t row_of(int request) const { return storage_.tokens.prefixes[request].row; }

  // A whole warp calls these two.
  __device__ void warp_record(bool is_live, int request, int64_t seed, const Chain& chain) const {
    const int64_t row = is_live ? row_of(request) : 0;
    if (is_live) {
      scratch_.requests[first_ + request] = {
          row, seed, chain.hash, chain.last_position, begin_of(request), length_of(request)};
    }
    warp_report_request(half_, is_live && seed >= half_.slots, seed, row);
  }

  __device__ void warp_store(bool is_live, int request, int64_t index, const WriteEntry& entry,
                             const Chain& chain) {
    if (in_range(entry.slot, half_.slots))
      half_.buffer().store(entry.slot, {{entry.token, entry.position, chain.hash}, 0});
    if (is_live)
      scratch_.tokens[index] = {entry, chain.hash, chain.last_position, first_ + request};
    if (entry.slot >= 0) ++counted_;
    warp_check_write(half_, entry, chain, is_live ? row_of(request) : 0);
  }

  __device__ void write_short(bool is_live) {
    const int request = thread_in_block();
    int64_t length = is_live ? length_of(request) : 0;
    if (length > kMostShortTokens) length = 0;
    const int64_t begin = length > 0 ? begin_of(request) : 0;
    const auto entry_at = [&](int i) {
      return i < length ? load_entry(p_, begin + i) : WriteEntry{};
    };
    WriteEntry entry = entry_at(0);
    const int64_t seed = length > 0 ? seed_of(request) : -1;
    Chain chain = seeded_chain(p_.step, half_, seed);
    warp_record(length > 0, request, seed, chain);
    for (int i = 0; __any_sync(kAllLanes, i < length) != 0; ++i) {
      const WriteEntry next = entry_at(i + 1);
      entry.slot = half_.translate(entry.slot);
      warp_store(i < length, request, begin + i, entry, chain);
      if (i + 1 < length && in_range(entry.slot, half_.slots)) {
        chain.hash = next_chain_hash(chain.hash, entry.token, entry.position);
        chain.last_position = entry.position;
      }
      entry = next;
    }
  }

  // The block's pairs of warps go in step, each through its own requests.
  __device__ void write_long(Team team, int count) {
    const auto is_long = [&](int request) {
      return request < count && length_of(request) > kMostShortTokens;
    };
    if (__syncthreads_or(is_long(thread_in_block()) ? 1 : 0) == 0) return;
    const int pairs = team.blocks * kPairs;
    const int pair = warp_in_block() / 2 * team.blocks + team.block;
    for (int request = (pair + pairs - first_ % pairs) % pairs;; request += pairs) {
      while (request < count && !is_long(request)) request += pairs;
      if (__syncthreads_or(request < count ? 1 : 0) == 0) return;
      relay_chain(request < count, request);
    }
  }

  // The whole block calls this. One thread of a pair does nothing but hash. In step s, tile s is
  // packed, tile s - 1 is hashed and tile s - 2 is stored.
  __device__ void relay_chain(bool is_live, int request) {
    const bool moves_tiles = warp_in_block() % 2 == 1;
    const int64_t begin = is_live ? begin_of(request) : 0;
    const int64_t length = is_live ? length_of(request) : 0;
    const auto place_in = [&](int64_t tile) { return tile * kWarpSize + lane_in_warp(); };
    const auto entry_of = [&](int64_t tile) {
      return moves_tiles && place_in(tile) < length ? load_entry(p_, begin + place_in(tile))
                                                    : WriteEntry{};
    };
    WriteEntry loaded = entry_of(0);
    const int64_t seed = is_live ? seed_of(request) : -1;
    Chain chain = seeded_chain(p_.step, half_, seed);
    warp_record(is_live && moves_tiles && lane_in_warp() == 0, request, seed, chain);

    ChainTile* tiles = storage_.chains[warp_in_block() / 2];
    ChainHash hash(chain.hash);
    PackedEntry hashed;
    PackedEntry packed;
    const int steps = is_live ? static_cast<int>(ceil_div(length, kWarpSize)) + 2 : 0;
    int step = 0;
    do {
      if (step < steps && moves_tiles) {
        ChainTile& tile = tiles[step % 2];
        const int64_t due = place_in(step - 2);
        if (step >= 2)
          warp_store(due < length, request, begin + due, hashed.entry,
                     unpack_tile(hashed, tile, chain));
        hashed = packed;
        loaded.slot = half_.translate(loaded.slot);
        packed = pack_tile(loaded, half_.slots, tile);
        loaded = entry_of(step + 1);
      } else if (step > 0 && step < steps && lane_in_warp() == 0) {
        run_chain(tiles[(step - 1) % 2], hash);
      }
    } while (__syncthreads_or(++step < steps ? 1 : 0) != 0);
  }

  const Params& p_;
  const GuardHalf& half_;
  const Scratch& scratch_;
  Storage& storage_;
  int first_ = 0;  // The chunk's first request.
  int counted_ = 0;
};

template <int kLeastBlocks>
__global__ void __launch_bounds__(kThreads, kLeastBlocks)
    guard_head_kernel(const __grid_constant__ Pending<Params> pending) {
  const Params& p = pending.wait();
  Storage& storage = *dynamic_shared<Storage>();
  const StepParams::Role role = p.step.role();
  if (role.verifiers.block < 0) return Writer(p, role.half, storage).run(role.writers);
  verify_prefixes<NoKvHasher>(
      p.step, p.step.halves[role.half], role.verifiers, storage.tiles, nullptr,
      [&](int index) { return prefix_of(p, __ldg(p.rows + index), __ldg(p.prefix_lens + index)); });
}

}  // namespace

int64_t guard_workspace_bytes(int64_t requests, int64_t tokens, int halves) {
  return halves * Scratch::bytes(requests, tokens);
}

void launch_guard_head(const GuardStepArgs& args, const GuardExtras& extras,
                       const LaunchOptions& options) {
  const PlanBatch& batch = args.batch;
  const int64_t requests = batch.req_pool_indices.shape[0];
  const int64_t tokens = args.input_ids.shape[0];
  // Only for speed: this takes each request to have a token, as it has in a decode step.
  const int64_t long_requests = std::min(requests, (tokens - requests) / kMostShortTokens);
  // Verifying wants many warps. But with their few registers a chain waits for each token's load.
  const bool has_long_chains = tokens >= kWarpSize * requests;
  const Kernel<Params> kernel{has_long_chains ? guard_head_kernel<3> : guard_head_kernel<4>,
                              kThreads, sizeof(Storage)};
  const CurrentDevice device(args.k_head.device);
  const int64_t writers = std::max(ceil_div(requests, kThreads),
                                   std::min<int64_t>(long_requests, device.multiprocessors()));
  const Params params{
      .step = make_step_params(args, extras, GuardLaunch::kHead, options.workspace, kernel, device,
                               writers),
      .rows = batch.req_pool_indices.as<const int64_t>(),
      .prefix_lens = batch.prefix_lens.as<const int64_t>(),
      .extend_lens = batch.extend_seq_lens.as<const int64_t>(),
      .window = batch.swa_window_size > 0 ? batch.swa_window_size : kInt64Max,
      .tokens = args.input_ids.as<const int64_t>(),
      .positions = args.positions.as<const int64_t>(),
      .slots = args.out_cache_loc.as<const int64_t>(),
      .expected_tokens = args.expected_input_tokens.value_or(args.input_ids).as<const int64_t>(),
      .expected_positions =
          args.expected_input_positions.value_or(args.positions).as<const int64_t>(),
      .token_count = tokens};
  kernel.launch(blocks_of(params.step), options.stream, params);
}

}  // namespace kvassay
