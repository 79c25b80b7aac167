// How the general attention kernel divides a call into tiles. It counts in 64 bits.
//
// The query heads of one K/V head read the same keys, so they share tiles: row r of a sequence is
// its query r / group, in head r % group of the group.
#pragma once

#include "optimized/attention/attention_problem.cuh"
#include "optimized/device/segments.cuh"

namespace kvassay {

// Some rows of one sequence, for one K/V head.
struct RowTile {
  __device__ int64_t token(int row) const { return first_query + (first_row + row) / group; }
  __device__ int64_t head(int row) const { return kv_head * group + (first_row + row) % group; }
  __device__ int64_t position(int row) const { return keys - (first_query + queries - token(row)); }
  // A row sees the keys from the first of these to before the second.
  __device__ int64_t first_seen(const AttentionProblem& p, int row) const {
    if (p.window_left == AttentionProblem::kNoWindow) return 0;
    return max(position(row) - p.window_left, int64_t{0});
  }
  __device__ int64_t end_seen(const AttentionProblem& p, int row) const {
    return p.causal ? min(max(position(row) + 1 + p.window_right, int64_t{0}), keys) : keys;
  }

  int64_t request;
  int64_t first_query;
  int64_t queries;
  int64_t first_key;
  int64_t keys;
  int64_t kv_head;
  int64_t group;
  int64_t first_row;  // In the sequence.
  int rows;
};

// Needs no table of tiles. All rows are cut into windows, and a block takes the tiles that start in
// its window. A window is as long as the average sequence if that is shorter than a tile, so that a
// batch of short sequences still spreads over the card. Empty sequences cost nothing.
template <int kTileRows>
struct TileSchedule {
  static TileSchedule of(const AttentionProblem& p) {
    const int64_t rows = p.query_count * p.group;
    const int64_t window_rows = std::clamp<int64_t>(rows / p.batch, 1, kTileRows);
    return {window_rows, ceil_div(rows, window_rows) * p.kv_heads};
  }

  // Tiles differ widely in length, so the GPU's own scheduler gets many more blocks than fit at
  // once.
  int64_t blocks(int64_t resident_blocks) const {
    constexpr int kWaves = 16;
    return std::min(items, kWaves * resident_blocks);
  }

  // Every thread of a block visits the same tiles.
  template <class Visit>
  __device__ void for_each_tile(const AttentionProblem& p, Visit visit) const {
    const int64_t windows = items / p.kv_heads;
    // From the end, where a causal sequence has its longest rows, so that those do not come last.
    for (int64_t item = items - 1 - block_in_grid(); item >= 0; item -= blocks_in_grid()) {
      int64_t row = item % windows * window_rows;
      const int64_t end = min(row + window_rows, p.query_count * p.group);
      while (row < end) row = visit_sequence(p, item / windows, row, end, visit);
    }
  }

  // Visits the tile of `row`'s sequence that starts before `end`, if any. Returns the row after
  // that sequence.
  template <class Visit>
  __device__ int64_t visit_sequence(const AttentionProblem& p, int64_t kv_head, int64_t row,
                                    int64_t end, Visit& visit) const {
    const int64_t token = row / p.group;
    const int64_t sequence = p.query_bounds.data == nullptr
                                 ? token / p.paging.queries_each
                                 : find_segment(p.query_bounds, int64_t{0}, p.batch - 1, token);
    const SequenceBounds<int64_t> bounds = p.bounds(sequence);
    const bool is_bad = bounds.are_bad(p.query_count, p.most_keys);
    const auto [first_query, end_query, first_key, end_key] = bounds;
    if (is_bad && thread_in_block() == 0) flag_bad_data(p.status);
    // A paged call may have tokens before its first request and after its last.
    if (token < first_query) return min(first_query, p.query_count) * p.group;
    if (end_query <= token) return end;
    if (is_bad) return min(end_query, p.query_count) * p.group;

    const int64_t sequence_row = first_query * p.group;
    const int64_t end_row = end_query * p.group;
    const int64_t first_row = ceil_div(row - sequence_row, kTileRows) * kTileRows;
    if (sequence_row + first_row < min(end, end_row)) {
      visit(RowTile{
          .request = sequence,
          .first_query = first_query,
          .queries = end_query - first_query,
          .first_key = first_key,
          .keys = end_key - first_key,
          .kv_head = kv_head,
          .group = p.group,
          .first_row = first_row,
          .rows = static_cast<int>(min(end_row - sequence_row - first_row, int64_t{kTileRows}))});
    }
    return end_row;
  }

  int64_t window_rows;
  int64_t items;  // Windows times K/V heads.
};

}  // namespace kvassay
