// Finds the axes of a spec that can have a far lead, which harness/memory/layout.h explains.
#pragma once

#include <string>
#include <vector>

#include "harness/declared/size_search.h"
#include "harness/specs/dimension.h"
#include "harness/specs/large_call_plan.h"

namespace kvassay::harness {

// Either indices point into it, as into a pool, or every result has it, as each has a batch.
struct FarAxis {
  std::string name;
  Dimension dimension;  // Its places are the indices.
};

std::vector<FarAxis> far_axes_of(const Spec& spec);

// A lead that takes the call's offsets past 2^31 or 2^32 elements, or 0 if there is no room for
// one.
int64_t draw_far_lead(const Spec& spec, const SizeSearch& search, const FarAxis& axis,
                      const Case& call, const FarRoom& room, Draw& draw);

}  // namespace kvassay::harness
