// Larger calls, with which to learn whether a fault has an upper limit.
#pragma once

#include <cstdint>
#include <optional>

#include "harness/cases/case.h"
#include "harness/shrinking/dimension.h"

namespace kvassay::harness {

// Adds `count` copies of each axis's last slice. A place at the end of the dimension stays at the
// end. Gives nothing if a tensor's layout would not survive that, or the call would be huge.
std::optional<Case> grown(Case call, const Dimension& dimension, int64_t count);

// Splits the longest request along `dimension` in two, of which the first has `length`. Gives
// nothing if no offsets divide the dimension among requests.
std::optional<Case> with_request_split(Case call, const Dimension& dimension, int64_t length);

}  // namespace kvassay::harness
