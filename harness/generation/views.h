#pragma once

#include "harness/generation/draw.h"
#include "harness/specs/op.h"

namespace kvassay::harness {

// Moves a call's tensors about in ways that no op may mind: off their aligned bases, with any
// stride for an extent of 1, or end to end in one allocation.
void vary_views(const Op& op, Case& call, Draw& draw);

// The strides that the tensor has, written out so that they can be changed.
Integers& explicit_strides(TensorData& tensor);

// Often gives a contiguous tensor padded or permuted strides, under which it keeps its values.
TensorData with_distinct_strides(TensorData tensor, Draw& draw);
// The same, and now and then a stride of 0, for an input whose values may be any.
TensorData with_any_strides(TensorData tensor, Draw& draw);

// Makes the results that the harness would provide arguments of the call, so that they can be
// moved.
void add_results(Case& call);
void add_strided_results(Case& call, Draw& draw);
// Gives tensors of heads strides that, nearly always, keep each head in aligned 16-byte packs.
void pack_heads(Case& call, std::initializer_list<std::string_view> tensors, Draw& draw);

// Stretches a dimension of one or more of these tensors, so that offsets pass 2^31 elements if
// `address_space` allows. Any that the call lacks is passed over.
void stretch(Case& call, const std::vector<std::string_view>& tensors, int64_t address_space,
             Draw& draw);

}  // namespace kvassay::harness
