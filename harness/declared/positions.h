// Generates, checks and corrupts the tensors of a declared op that hold positions or counts:
// indices, offsets, lengths and page tables.
#pragma once

#include "harness/declared/spec.h"
#include "harness/generation/draw.h"

namespace kvassay::harness {

// To draw a page table, `call` must already hold that table's lengths.
TensorData draw_positions(const Spec& spec, const TensorSpec& tensor, DType dtype,
                          const Sizes& sizes, const Case& call, Draw& draw);

bool has_valid_positions(const TensorSpec& tensor, const Sizes& sizes, const Case& call,
                         const Spec& spec);

// Puts a value that is out of range where the op would use it.
void corrupt_positions(const Spec& spec, const TensorSpec& tensor, const Sizes& sizes, Case& call,
                       Draw& draw);

// Moves the tensor's values back into range, after the call's tensors have been cut to smaller
// `sizes`.
void fit_positions(const Spec& spec, const TensorSpec& tensor, const Sizes& sizes, Case& call);

// Returns the least and the largest allowed length. The largest also fits every page table that
// uses these lengths.
std::pair<int64_t, int64_t> length_range(const Spec& spec, const TensorSpec& lengths,
                                         const Sizes& sizes);

// Returns each request's length, from a tensor of offsets or of lengths.
Integers request_lengths(const TensorSpec& tensor, const TensorData& data);

// Returns the cells of a page table that the requests' lengths reach, each with the number of slots
// that are in use in its page.
std::vector<std::pair<int64_t, int64_t>> used_cells(const TensorSpec& table, const Sizes& sizes,
                                                    const Case& call);

}  // namespace kvassay::harness
