// What the guard's two launches share. Each half has a team of blocks that stamps the new tokens
// and one that verifies the prefixes. They touch different slots, and so never wait for each other.
#pragma once

#include "optimized/device/launch.cuh"
#include "optimized/device/segments.cuh"
#include "optimized/device/table.cuh"
#include "optimized/guard_step/guard_half.cuh"

namespace kvassay {

// A request's positions [start, end) are verified.
struct alignas(16) Prefix {
  int64_t row = 0;
  int32_t start = 0;
  int32_t end = 0;
};

// What the head leaves for the tail, of a request and of a new token.
struct alignas(16) RequestRecord {
  int64_t row;
  int64_t seed;  // Negative starts a chain.
  uint64_t seed_hash;
  int64_t seed_position;
  int64_t begin;  // Its tokens.
  int64_t length;
};

struct alignas(16) TokenRecord {
  WriteEntry entry;  // After the mapping.
  uint64_t hash = 0;
  int64_t last_position = 0;
  int64_t request = 0;
};

struct Scratch {
  static constexpr int64_t kHeaderBytes = 16;

  static int64_t bytes(int64_t requests, int64_t tokens) {
    constexpr int64_t kRequestBytes = sizeof(Prefix) + sizeof(RequestRecord);
    return kHeaderBytes + requests * kRequestBytes + tokens * int64_t{sizeof(TokenRecord)};
  }

  static Scratch at(std::byte* memory, int64_t requests) {
    auto* prefixes = reinterpret_cast<Prefix*>(memory + kHeaderBytes);
    auto* records = reinterpret_cast<RequestRecord*>(prefixes + requests);
    return {reinterpret_cast<int64_t*>(memory), prefixes, records,
            reinterpret_cast<TokenRecord*>(records + requests)};
  }

  int64_t* live_tokens;
  Prefix* prefixes;         // [requests]
  RequestRecord* requests;  // [requests]; set for those that have tokens
  TokenRecord* tokens;      // [live_tokens]
};

struct StepParams {
  // Which half this block serves, and its place in one of that half's two teams.
  struct Role {
    int half;
    Team writers;
    Team verifiers;  // Its block is negative for a writer.
  };

  // The writers come first, since their chains may take the longest.
  __device__ Role role() const {
    const int block = block_in_grid() >> (half_count - 1);
    return {block_in_grid() & (half_count - 1),
            {block, writer_blocks},
            {block - writer_blocks, verifier_blocks}};
  }

  GuardHalf halves[2];
  Scratch scratch[2];
  Table slots;
  Table tokens;  // Empty if tokens are not checked. It has a column for `known` positions.
  int64_t first_known_column;
  int first_known;
  int known;
  int requests;
  bool checks_positions;
  int half_count;
  int writer_blocks;  // Each for one half.
  int verifier_blocks;
};

// Of a chunk of the batch, with a request for each thread.
template <class Sum, int kThreads>
struct Roster {
  // The whole block calls this. `total` runs on from chunk to chunk.
  __device__ void enrol(const Prefix& own, Sum weight, int count, Sum& total) {
    const Sum first = total;
    const Sum end = block_running_sum(weight, count, total);
    if (thread_in_block() < count) {
      prefixes[thread_in_block()] = own;
      offsets[thread_in_block() + 1] = end;
    }
    if (thread_in_block() == 0) offsets[0] = first;
    __syncthreads();
  }

  Prefix prefixes[kThreads];
  Sum offsets[kThreads + 1];
};

// Its slots have not been through the mapping, which would make a lane wait for them.
struct TableEntry {
  int32_t slot = 0;
  int32_t previous = -1;
  int32_t token = -1;
};

// A request's rows of the two tables.
class TableRows {
 public:
  __device__ TableRows(const StepParams& p, const Prefix& prefix)
      : slots_(p.slots.at(prefix.row, 0)), end_(prefix.end), first_known_(p.first_known) {
    if (prefix.row >= p.tokens.rows) return;
    tokens_ = p.tokens.at(prefix.row, p.first_known_column);
    known_ = p.known;
  }

  __device__ bool holds(int position) const { return position < end_; }
  __device__ TableEntry load(int position) const {
    if (!holds(position)) return {};
    const auto column = static_cast<unsigned>(position - first_known_);
    return {__ldg(slots_ + position), position > 0 ? __ldg(slots_ + position - 1) : -1,
            column < known_ ? __ldg(tokens_ + column) : -1};
  }

 private:
  const int32_t* slots_;
  int end_;
  int first_known_;
  const int32_t* tokens_ = nullptr;
  unsigned known_ = 0;
};

// Without KV to hash, the full check's instructions would take as long as its loads. This one is
// for a full pool, and tells only that nothing is wrong.
__device__ inline bool is_plainly_sound(const GuardHalf& half, const TableEntry& entry,
                                        int position) {
  const auto last_slot = static_cast<int32_t>(min(half.slots - 1, int64_t{kInt32Max}));
  const int32_t previous = position > 0 ? entry.previous : entry.slot;
  if (min(entry.slot, previous) <= 0 || max(entry.slot, previous) > last_slot) return false;
  const Stamp stored = half.buffer().load(entry.slot);
  const uint64_t hash = half.buffer().load_link(previous).hash_after();
  const Link& link = stored.link;
  return ((link.prev_hash ^ (position > 0 ? hash : kHeadHash)) | (link.position ^ position) |
          stored.kv_hash | (entry.token == -1 ? 0 : link.token ^ entry.token)) == 0;
}

// The tiles [tile, end) of the roster. A lane loads its next entry while it checks this one.
template <class Hasher, int kThreads>
__device__ void warp_verify_tiles(const StepParams& p, const GuardHalf& half,
                                  const Roster<int, kThreads>& roster, int requests, int tile,
                                  int end, typename Hasher::WarpStorage* storage) {
  const bool is_plain = std::is_same_v<Hasher, NoKvHasher> && half.mapping == nullptr;
  const bool streams = int64_t{end - tile} * half.kv.count > 2;
  for (int request = find_segment(roster.offsets, 0, requests - 1, tile); tile < end; ++request) {
    const int stop = min(roster.offsets[request + 1], end);
    if (stop == tile) continue;
    const Prefix& prefix = roster.prefixes[request];
    const TableRows rows(p, prefix);
    int position = prefix.start + (tile - roster.offsets[request]) * kWarpSize + lane_in_warp();
    for (TableEntry next = rows.load(position); tile < stop; position += kWarpSize) {
      const TableEntry entry = next;
      if (++tile < stop) next = rows.load(position + kWarpSize);
      const bool is_live = rows.holds(position);
      if (is_plain &&
          __all_sync(kAllLanes, !is_live || is_plainly_sound(half, entry, position)) != 0)
        continue;
      warp_check_slot<Hasher>(half, is_live, {entry.slot, entry.previous, position, entry.token},
                              prefix.row, storage, streams);
    }
  }
}

// Every block adds up the prefixes' tiles of 32 for itself, and each warp takes an equal run of
// them.
template <class Hasher, int kThreads, class PrefixOf>
__device__ void verify_prefixes(const StepParams& p, const GuardHalf& half, Team team,
                                Roster<int, kThreads>& roster,
                                typename Hasher::WarpStorage* storage, PrefixOf prefix_of) {
  constexpr int kWarps = kThreads / kWarpSize;
  const int warps = team.blocks * kWarps;
  // The last block has the fewest tiles, so it keeps the books.
  const bool keeps_books = team.block == team.blocks - 1;
  if (keeps_books && thread_in_block() == kThreads - 1) half.count_call();
  int rank = team.block * kWarps + warp_in_block();
  for (int first = 0; first < p.requests; first += kThreads) {
    const int count = min(p.requests - first, kThreads);
    const Prefix own = thread_in_block() < count ? prefix_of(first + thread_in_block()) : Prefix{};
    int tiles = 0;
    roster.enrol(own, ceil_div(own.end - own.start, kWarpSize), count, tiles);
    if (keeps_books && warp_in_block() * kWarpSize < count)
      half.warp_count_slots(own.end - own.start);

    const int share = tiles / warps;
    const int extra = tiles % warps;
    const int begin = rank * share + min(rank, extra);
    const int end = begin + share + (rank < extra ? 1 : 0);
    if (begin < end) warp_verify_tiles<Hasher>(p, half, roster, count, begin, end, storage);
    rank += (rank < extra ? warps : 0) - extra;  // Others get the next chunk's extra tiles.
  }
}

__device__ inline Chain seeded_chain(const StepParams& p, const GuardHalf& half, int64_t seed) {
  if (!in_range(seed, half.slots)) return {kHeadHash, 0, false};
  const Link link = half.buffer().load_link(seed);
  return {link.hash_after(), link.position, p.checks_positions};
}

inline Table table_of(const Tensor& table) {
  return {table.as<const int32_t>(), table.shape[0], table.shape[1]};
}

inline void set_tokens(StepParams& params, const Table& tokens, int64_t offset) {
  if (offset <= -params.slots.cols || offset >= tokens.cols) return;
  params.tokens = tokens;
  params.first_known = static_cast<int>(std::max<int64_t>(-offset, 0));
  params.first_known_column = std::max<int64_t>(offset, 0);
  params.known =
      static_cast<int>(std::min(tokens.cols - params.first_known_column, kMaxGuardContext));
}

// `writers` is how many blocks a half's new tokens could use.
template <class Params>
StepParams make_step_params(const GuardStepArgs& args, const GuardExtras& extras,
                            GuardLaunch launch, const Workspace& workspace,
                            const Kernel<Params>& kernel, const CurrentDevice& device,
                            int64_t writers) {
  const PlanBatch& batch = args.batch;
  const int64_t requests = batch.req_pool_indices.shape[0];
  const int halves = args.v_head ? 2 : 1;
  int64_t longest = batch.req_to_token.shape[1];
  if (batch.swa_window_size > 0) longest = std::min(longest, batch.swa_window_size);
  const int64_t verifiers =
      ceil_div(requests * ceil_div(longest, kWarpSize), kernel.threads / kWarpSize);
  // All blocks run at once, so that no verifier starts late.
  const int64_t resident = kernel.resident_blocks(device) / halves;
  writers = std::max<int64_t>(std::min(writers, resident / 2), 1);

  StepParams params{.halves = {},
                    .scratch = {},
                    .slots = table_of(batch.req_to_token),
                    .tokens = {},
                    .first_known_column = 0,
                    .first_known = 0,
                    .known = 0,
                    .requests = static_cast<int>(requests),
                    .checks_positions = args.enable_chain_position_assert,
                    .half_count = halves,
                    .writer_blocks = static_cast<int>(writers),
                    .verifier_blocks = static_cast<int>(
                        std::max<int64_t>(std::min(verifiers, resident - writers), 1))};
  if (args.req_to_verify_expected_tokens)
    set_tokens(params, table_of(*args.req_to_verify_expected_tokens),
               args.kv_token_id_vs_position_offset);
  const int64_t records = std::max(requests, extras.request_capacity);
  const int64_t bytes =
      Scratch::bytes(records, std::max(args.input_ids.shape[0], extras.token_capacity));
  for (int half = 0; half < halves; ++half) {
    params.halves[half] = make_guard_half(args, extras, launch, half == 1);
    params.scratch[half] =
        Scratch::at(static_cast<std::byte*>(workspace.data) + half * bytes, records);
  }
  return params;
}

inline int64_t blocks_of(const StepParams& params) {
  return params.half_count * (params.writer_blocks + params.verifier_blocks);
}

}  // namespace kvassay
