#pragma once

#include <chrono>
#include <functional>

#include "harness/cases/case.h"

namespace kvassay::harness {

// Makes a call smaller and plainer for as long as `still_fails` returns true, or until the
// deadline. A valid call stays valid, and one with bad data never becomes a refused one. `call`
// must have no `expect`.
Case shrink(Case call, const std::function<bool(const Case&)>& still_fails,
            std::chrono::steady_clock::time_point deadline);

}  // namespace kvassay::harness
