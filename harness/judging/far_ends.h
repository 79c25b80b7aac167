// All that a sampled call's sparse outputs can show: that its last blocks reached their far ends.
#pragma once

#include <optional>

#include "harness/judging/verdict.h"
#include "harness/memory/binding.h"

namespace kvassay::harness {

void mark_far_ends(const Binding& memory);
std::optional<Fault> find_unwritten_far_end(const Binding& memory);

}  // namespace kvassay::harness
