// The workspace of the tensor-core attention kernels.
//
// A long sequence's keys may be split into pieces, which different blocks attend to. Each piece
// then leaves a partial result for each of its rows, where a row is one query in one head, and a
// second kernel joins them. Partial results are float32, and are never rounded to the tensors'
// dtype.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>

namespace kvassay {

// The joining kernel holds all the pieces of a row in the registers of one warp.
inline constexpr int kMostPieces = 256;

struct alignas(16) ScratchHeader {
  uint32_t drawn_tiles;
  int split_rows;
  int most_pieces;  // Of any row.
};

struct alignas(16) SplitRow {
  int token;
  int head;
  uint32_t first_partial : 22;  // Its other partial results follow that one.
  uint32_t pieces : 9;
  uint32_t sees_keys : 1;
  float value_descale;
};

// The state of a running softmax, as RowSoftmax describes it.
struct alignas(16) SoftmaxState {
  float base;
  float damping;
  float total;
};

struct AttentionScratch {
  // A split row has at least two partial results, so there are at most half as many such rows.
  static constexpr int64_t partial_bytes(int64_t value_size) {
    return static_cast<int64_t>(sizeof(SplitRow) / 2 + sizeof(SoftmaxState)) +
           value_size * int64_t{sizeof(float)};
  }
  static constexpr int64_t bytes(int64_t capacity, int64_t value_size) {
    return int64_t{sizeof(ScratchHeader)} + capacity * partial_bytes(value_size);
  }
  static AttentionScratch at(void* memory, int capacity) {
    auto* header = static_cast<ScratchHeader*>(memory);
    auto* rows = reinterpret_cast<SplitRow*>(header + 1);
    auto* states = reinterpret_cast<SoftmaxState*>(rows + capacity / 2);
    return {header, rows, states, reinterpret_cast<float*>(states + capacity), capacity};
  }

  ScratchHeader* header = nullptr;
  SplitRow* rows = nullptr;        // [capacity / 2]
  SoftmaxState* states = nullptr;  // [capacity]
  float* sums = nullptr;           // [capacity, value size], not yet divided by the total.
  int capacity = 0;                // In partial results. With 0, no sequence is split.
};

}  // namespace kvassay
