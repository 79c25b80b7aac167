// Helpers with which an op's generator builds its tensors, corrupts their indices and moves their
// rows to far offsets.
#pragma once

#include <cstdint>

#include "harness/cases/tensor_data.h"
#include "harness/generation/draw.h"

namespace kvassay::harness {

TensorData random_bytes(DType dtype, Integers shape, Draw& draw);
TensorData random_below(DType dtype, Integers shape, int64_t bound, Draw& draw);
// Draws token ids, which either lie within a typical vocabulary or are arbitrary bits.
TensorData random_tokens(DType dtype, Integers shape, Draw& draw);
// Returns an output's contents before the call: a value that no op writes by chance.
TensorData unwritten(DType dtype, Integers shape);
TensorData on_host(TensorData tensor);

inline TensorData int64s(const Integers& values) { return TensorData::list(DType::kInt64, values); }
Integers running_sum(const Integers& lengths, int64_t first = 0);
int64_t largest(const Integers& values);  // Never returns less than 0.

// Draws the odds, for Draw::one_in(), with which each of many items gets some oddity: never,
// rarely, often or always.
int64_t draw_odds(Draw& draw);

// Flips one bit in some values of a 1-D int64 tensor. How many is chosen by draw_odds().
TensorData with_flipped_bits(TensorData tensor, Draw& draw);
// Sets one or a few of the first `live` values to a wild index.
void corrupt_values(TensorData& tensor, int64_t live, int64_t bound, Draw& draw);
// Cuts the first dimension short, by one or by many.
void drop_rows(TensorData& tensor, Draw& draw);

// Draws a shape with small extents, except for one that is just past 2^31, 2^32 or 2^34.
Integers draw_giant_shape(int64_t rank, Draw& draw);

// Draws a number of rows to put in front of a tensor, so that its offsets, or the row index itself,
// pass 31 or 32 bits. Returns 0 if no such number fits `address_space`. `row_bytes` is the sum over
// all tensors that will be shifted.
int64_t draw_shift(int64_t row_elements, int64_t row_bytes, int64_t address_space, Draw& draw);
// Puts `shift` sparse rows in front of a contiguous tensor.
void shift_rows(TensorData& tensor, int64_t shift);
// Adds `shift` to each value that is at least `least`, unless the sum would overflow.
void shift_indices(TensorData& tensor, int64_t least, int64_t shift);

}  // namespace kvassay::harness
