// A sampled call runs only a few of its blocks, so its sparse outputs cannot be compared. What can
// be checked is that the last blocks wrote the last element of each. So that element is marked
// before the run, and the mark must be gone afterwards.
#pragma once

#include <optional>

#include "harness/judging/verdict.h"
#include "harness/memory/binding.h"

namespace kvassay::harness {

void mark_far_ends(const Binding& memory);
std::optional<Fault> find_unwritten_far_end(const Binding& memory);

}  // namespace kvassay::harness
