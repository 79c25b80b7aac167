// A kernel that ignores two tensors' strides has two faults, however alike they look.
#pragma once

#include <string>

#include "harness/backends/backend.h"
#include "harness/judging/verdict.h"

namespace kvassay::harness {

// Of a call whose tensors are as straight as its failure lets them be. Empty if they all are.
std::string layout_cause(const Case& call);

// Straightens as many of a failing call's tensors as it can, and sets the fault's cause.
void find_layout_cause(Case& call, Verdict& verdict, Backend& backend);

}  // namespace kvassay::harness
