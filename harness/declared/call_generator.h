// Generates the calls of a declared op. Their tensors are contiguous, and they leave out the
// results that the harness can provide.
#pragma once

#include "harness/declared/spec.h"
#include "harness/generation/draw.h"

namespace kvassay::harness {

// Sets each integer, flag and choice argument.
void set_size_arguments(const Spec& spec, const Sizes& sizes, Case& call);

bool has_valid_sizes(const Spec& spec, const Sizes& sizes);

// Draws a call with these sizes. The sizes need not be valid, but if they are, so is the call.
Case draw_call(const Spec& spec, const Sizes& sizes, Draw& draw);

// Returns the call with its tensors cut down to `sizes`, or nothing if a tensor would have to grow.
std::optional<Case> cut_to(const Spec& spec, Case call, const Sizes& sizes);

// For a call that breaks no rule: whether its sizes, positions or values are outside what the spec
// allows. Floats are read only if `reads_floats` is set.
bool holds_bad_data(const Spec& spec, const Sizes& sizes, const Case& call, bool reads_floats);

}  // namespace kvassay::harness
