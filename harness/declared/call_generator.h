// Makes the calls of a declared op. They are contiguous, and have no result that the harness can
// provide.
#pragma once

#include "harness/declared/spec.h"
#include "harness/generation/draw.h"

namespace kvassay::harness {

// Sets each integer, flag and choice argument.
void set_size_arguments(const Spec& spec, const Sizes& sizes, Case& call);

bool has_valid_sizes(const Spec& spec, const Sizes& sizes);

// With these sizes, which need not be valid. The call is valid if they are.
Case draw_call(const Spec& spec, const Sizes& sizes, Draw& draw);

// The call with its tensors cut to the smaller `sizes`, or nothing if one would have to grow.
std::optional<Case> cut_to(const Spec& spec, Case call, const Sizes& sizes);

// Whether a call that keeps the op's rules has sizes, positions or values that it may not have.
// Floats are read only if `reads_floats` is set.
bool holds_bad_data(const Spec& spec, const Sizes& sizes, const Case& call, bool reads_floats);

}  // namespace kvassay::harness
