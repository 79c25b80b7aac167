// The tensors of a declared op that hold positions or counts: indices, offsets, lengths and page
// tables. Each function has one case for each of the four.
#pragma once

#include "harness/declared/spec.h"
#include "harness/generation/draw.h"

namespace kvassay::harness {

// The call must already have the lengths of a page table.
TensorData draw_positions(const Spec& spec, const TensorSpec& tensor, DType dtype,
                          const Sizes& sizes, const Case& call, Draw& draw);

bool has_valid_positions(const TensorSpec& tensor, const Sizes& sizes, const Case& call,
                         const Spec& spec);

// Puts a value that is out of range where the op would use it.
void corrupt_positions(const Spec& spec, const TensorSpec& tensor, const Sizes& sizes, Case& call,
                       Draw& draw);

// After the call's tensors have been cut to smaller `sizes`, this moves its values into range.
void fit_positions(const Spec& spec, const TensorSpec& tensor, const Sizes& sizes, Case& call);

// The least and the largest length, which must also fit any page table that uses it.
std::pair<int64_t, int64_t> length_range(const Spec& spec, const TensorSpec& lengths,
                                         const Sizes& sizes);

// Each request's length, in offsets or in lengths.
Integers request_lengths(const TensorSpec& tensor, const TensorData& data);

// The cells of a page table that its lengths reach, each with the number of its slots in use.
std::vector<std::pair<int64_t, int64_t>> used_cells(const TensorSpec& table, const Sizes& sizes,
                                                    const Case& call);

}  // namespace kvassay::harness
