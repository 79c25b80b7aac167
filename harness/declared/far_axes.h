// Finds the axes of a spec that can have a far lead: many slices of zeros in front of the data,
// which push its offsets past 2^31. See harness/memory/layout.h.
#pragma once

#include <string>
#include <vector>

#include "harness/declared/size_search.h"
#include "harness/specs/dimension.h"
#include "harness/specs/large_call_plan.h"

namespace kvassay::harness {

// An axis qualifies if indices point into it, as with a pool's slots, or if every result has it, as
// with a batch.
struct FarAxis {
  std::string name;
  Dimension dimension;  // Its `places` are the tensors that index the axis.
};

std::vector<FarAxis> far_axes_of(const Spec& spec);

// Returns a number of leading slices that takes the call's offsets past 2^31 or 2^32 elements, or 0
// if `room` allows none.
int64_t draw_far_lead(const Spec& spec, const SizeSearch& search, const FarAxis& axis,
                      const Case& call, const FarRoom& room, Draw& draw);

}  // namespace kvassay::harness
