// Finds the tiles in a team's share of a decode call. Every warp works this out for itself from the
// lengths on the device, so a captured graph stays right when they change.
#pragma once

#include "optimized/attention/decode_call.cuh"

namespace kvassay {

// A block's copy of the batch's sequences, in shared memory.
class BatchCopy {
 public:
  static constexpr int kCapacity = 4 * kDecodeThreads;

  __device__ static bool holds(const DecodeBatch& batch) { return batch.size <= kCapacity; }

  // The whole block calls this, each thread with the bounds at its own index. With `kIsGuess` it
  // makes the first copy. Without it, it gives whether the copy was out of date.
  template <bool kIsGuess>
  __device__ bool update(const DecodeBatch& batch, SequenceBounds<int> bounds, bool& has_bad) {
    bool has_changed = false;
#pragma unroll 1
    for (int first = 0; first < batch.size; first += kDecodeThreads) {
      const int index = first + thread_in_block();
      if (first > 0) bounds = batch.bounds_at<kIsGuess>(index);
      const Sequence now = batch.sequence_of(index, bounds, has_bad);
      Sequence& kept = sequences()[index];
      if (!kIsGuess) {
        has_changed |= ((now.first_query ^ kept.first_query) | (now.queries ^ kept.queries) |
                        (now.first_key ^ kept.first_key) | (now.keys ^ kept.keys)) != 0;
      }
      kept = now;
    }
    // The vote tells the assembler that all lanes agree, which it does not conclude from the
    // barrier.
    return __any_sync(kAllLanes, __syncthreads_or(has_changed)) != 0;
  }

  // It has sequences without queries from the batch's end to the next multiple of a block's
  // threads.
  __device__ Sequence* sequences() { return reinterpret_cast<Sequence*>(words_); }

 private:
  static_assert(sizeof(Sequence) == sizeof(uint4));
  uint4 words_[kCapacity];
};

// A tile, with what the join needs to know if it is a piece.
struct DecodeTile : Tile {
  __device__ JoinJob join_job() const {
    return {request,
            first_token,
            static_cast<uint16_t>(pieces),
            static_cast<uint16_t>(piece),
            static_cast<uint16_t>(first_joiner),
            static_cast<uint8_t>(tokens),
            static_cast<uint8_t>(min(max(blind_tokens, 0), tokens))};
  }

  int blind_tokens;  // How many of the first tokens see no key in the whole tile.
  int first_joiner;  // The first piece that is the first tile of its team.
};

// How the line of all steps is cut into the teams' shares. If a batch has one length, and its size
// divides the number of teams or is a multiple of it, every tile starts where a share does.
class Shares {
 public:
  Shares() = default;
  __device__ Shares(int length, const Divisor& teams, int least)
      : length_(max(length, least * teams.value())), each_(teams.quotient(length_)) {}

  __device__ uint32_t begin(const Divisor& teams, int team) const {
    return team * each_ + teams.quotient(team * (length_ - each_ * teams.value()));
  }
  // The last team also has any place past the line's end.
  __device__ int team_at(const Divisor& teams, uint32_t place) const {
    const float guess = __fdividef(static_cast<float>(place) + 0.5F, static_cast<float>(length_)) *
                        static_cast<float>(teams.value());
    const int team = static_cast<int>(fminf(guess, static_cast<float>(teams.value() - 1)));
    if (begin(teams, team) > place) return team - 1;
    return team + 1 < teams.value() && begin(teams, team + 1) <= place ? team + 1 : team;
  }

 private:
  int length_ = 0;
  int each_ = 0;
};

// For one whole warp. A lane holds a sequence.
class DecodeWalker {
 public:
  // If `copy` is null, it reads the call's own tensors.
  __device__ DecodeWalker(const DecodeCall& call, BatchCopy* copy) : call_(call), copy_(copy) {}

  // Goes to the start of the team's share. `has_bad` is only ever set.
  __device__ void begin(bool& has_bad) {
    first_ = 0;
    own_ = read(lane_in_warp(), has_bad);
    const uint32_t later_cost = cost_after_first_warpful(has_bad);
    costs_ = {};
    costs_.go_on(cost_of(own_));
    // Only bad boundaries can give more than the limit, and with it no place wraps round.
    const auto total = static_cast<int>(min(costs_.total() + later_cost, uint32_t{kInt32Max}));
    shares_ = Shares(total, call_.teams, call_.tiling.least_share);
    begin_ = shares_.begin(call_.teams, call_.team());
    end_ = shares_.begin(call_.teams, call_.team() + 1);
    place_ = begin_;
  }

  // The team's next tile, with the team's share of its keys. After the last one, it gives a tile
  // without tokens or keys.
  __device__ DecodeTile next() {
    const DecodeTiling& tiling = call_.tiling;
    while (place_ < end_) {
      // Unsigned, so that no boundaries, however wrong, lead outside a sequence.
      const uint32_t owners = __ballot_sync(kAllLanes, place_ - costs_.before < costs_.own);
      if (owners == 0) {
        first_ += kWarpSize;
        if (first_ >= call_.batch.size) break;
        bool has_bad = false;
        own_ = read(first_ + lane_in_warp(), has_bad);
        costs_.go_on(cost_of(own_));
        continue;
      }
      const int owner = __ffs(static_cast<int>(owners)) - 1;
      const Sequence sequence = own_.of_lane(owner);
      const uint32_t before = __shfl_sync(kAllLanes, costs_.before, owner);
      const uint32_t steps = sequence.steps(tiling);
      const uint32_t cost = steps + DecodeCall::kTileCost;
      const uint32_t run = place_ - before < cost ? 0 : (place_ - before) / cost;
      const uint32_t start = before + run * cost;
      place_ = start + cost;
      // Without a workspace, the team that begins a tile takes all of it.
      const bool may_split = call_.scratch.rows > 0;
      if (start < begin_ && (!may_split || start + steps <= begin_)) continue;
      const int later_tokens = later_runs(sequence, run) * tiling.tile_tokens.value();
      DecodeTile tile{sequence.tile<true>(call_.problem, later_tokens, tiling.tile_tokens.value()),
                      0, 0};
      tile.request = first_ + owner;
      if (may_split && (start < begin_ || start + steps > end_)) {
        const auto key_at = [&](uint32_t at) {
          const uint32_t step = min(max(at, start) - start, steps);
          return min(static_cast<int>(step) * tiling.step_keys.value(), tile.keys);
        };
        tile.blind_tokens = tile.keys == 0 ? tile.tokens : 1 - tile.keys_of_first;
        tile.keep_keys(key_at(begin_), key_at(end_));
        const int first_team = shares_.team_at(call_.teams, start);
        tile.pieces = shares_.team_at(call_.teams, start + steps - 1) - first_team + 1;
        tile.first_joiner = shares_.begin(call_.teams, first_team) == start ? 0 : 1;
        tile.piece = call_.team() - first_team;
      }
      return tile;
    }
    place_ = end_;
    return {};
  }

 private:
  __device__ Sequence read(int index, bool& has_bad) const {
    if (copy_ != nullptr) return copy_->sequences()[index];
    return call_.batch.sequence_of(index, call_.batch.bounds_at(index), has_bad);
  }

  // A sequence's tiles are taken from its two ends in turn. Under a causal mask, each long one is
  // then followed by a short one, and the teams' shares stay about equal.
  __device__ int later_runs(const Sequence& sequence, uint32_t run) const {
    return static_cast<int>(run % 2 == 0 ? run / 2 : sequence.runs(call_.tiling) - 1 - run / 2);
  }

  __device__ uint32_t cost_of(const Sequence& sequence) const {
    return sequence.runs(call_.tiling) * (sequence.steps(call_.tiling) + DecodeCall::kTileCost);
  }

  __device__ uint32_t cost_after_first_warpful(bool& has_bad) const {
    if (call_.batch.size <= kWarpSize) return 0;
    uint32_t cost = 0;
#pragma unroll 2
    for (int first = kWarpSize; first < call_.batch.size; first += kWarpSize)
      cost += cost_of(read(first + lane_in_warp(), has_bad));
#pragma unroll
    for (int step = 1; step < kWarpSize; step *= 2) cost += __shfl_xor_sync(kAllLanes, cost, step);
    return __shfl_sync(kAllLanes, cost, 0);  // This tells the assembler that all lanes agree.
  }

  const DecodeCall& call_;
  BatchCopy* copy_;
  int first_ = 0;  // The sequence of lane 0.
  Sequence own_;
  RunningSum costs_;
  Shares shares_;
  uint32_t begin_ = 0;  // Of the team's share.
  uint32_t end_ = 0;
  uint32_t place_ = 0;  // On the line. It lies in the next tile.
};

// The body of a decode kernel. A `Pass` attends to one tile.
//
// A block may start while the kernel before it, which may write the call's inputs, still runs.
// It uses that time to find its first tile from the lengths as they stand, and asks L2 for that
// tile's first keys. This is only a guess, and nothing is written or flagged because of it. After
// the wait the block reads the lengths again, and starts afresh if they have changed.
template <class Pass>
__device__ void attend_to_share(const Pending<DecodeCall>& pending) {
  __shared__ BatchCopy copy;
  const DecodeCall& call = pending.before_waiting();
  bool is_guess = BatchCopy::holds(call.batch);
  DecodeWalker walker(call, is_guess ? &copy : nullptr);
  bool has_bad = false;
  if (is_guess) {
    bool ignored = false;
    copy.update</*kIsGuess=*/true>(
        call.batch, call.batch.bounds_at</*kIsGuess=*/true>(thread_in_block()), ignored);
  } else {
    pending.wait();
    let_next_kernel_start();
  }
  for (bool is_first = true;;) {
    if (is_first) walker.begin(has_bad);
    const DecodeTile tile = walker.next();
    if (!is_first && tile.tokens == 0) break;
    Pass pass(call, tile);
    SequenceBounds<int> bounds{};
    if (is_guess) {
      pass.prefetch();
      __syncthreads();  // Every warp has read the copy.
      pending.wait();
      let_next_kernel_start();  // Not before the wait, since the join reads the inputs at once.
      bounds = call.batch.bounds_at(thread_in_block());
    }
    pass.start_loads();
    if (is_guess) {
      is_guess = false;
      if (copy.update</*kIsGuess=*/false>(call.batch, bounds, has_bad)) continue;
    }
    is_first = false;
    if (tile.tokens == 0) break;
    pass.run(has_bad);
  }
  if (has_bad) flag_bad_data(call.problem.status);
}

}  // namespace kvassay
