#pragma once

#include "harness/generation/draw.h"
#include "harness/specs/op.h"

namespace kvassay::harness {

// Changes the layout of a call's tensors in ways that must not matter to any op. It moves them off
// their aligned bases, gives an extent of 1 an arbitrary stride, or packs them end to end in one
// allocation.
void vary_views(const Op& op, Case& call, Draw& draw);

// Makes the tensor's strides explicit, and returns them so that they can be changed.
Integers& explicit_strides(TensorData& tensor);

// Often gives a contiguous tensor padded or permuted strides, under which it keeps its values.
TensorData with_distinct_strides(TensorData tensor, Draw& draw);
// Like with_distinct_strides(), but sometimes sets a stride to 0. That changes the values, so it
// suits only an input that may hold any.
TensorData with_any_strides(TensorData tensor, Draw& draw);

// Adds the results that the harness would otherwise provide to the call's arguments, so that their
// layouts can be changed.
void add_results(Case& call);
void add_strided_results(Case& call, Draw& draw);
// Varies the strides of [tokens, heads, size] tensors, nearly always so that each head can still be
// read in aligned 16-byte packs.
void pack_heads(Case& call, std::initializer_list<std::string_view> tensors, Draw& draw);

// Gives one or more of these tensors a huge stride, so that their offsets pass 2^31 elements if
// `address_space` allows. Tensors that the call lacks are ignored.
void stretch(Case& call, const std::vector<std::string_view>& tensors, int64_t address_space,
             Draw& draw);

}  // namespace kvassay::harness
