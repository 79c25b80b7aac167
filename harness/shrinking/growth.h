// Larger calls, with which to learn whether a fault has an upper limit.
#pragma once

#include <cstdint>
#include <optional>

#include "harness/cases/case.h"
#include "harness/shrinking/special_places.h"
#include "harness/specs/dimension.h"

namespace kvassay::harness {

// Adds `count` copies of each axis's last slice. A place at the end of the dimension stays at the
// end. Gives nothing if a tensor's layout would not survive that, or the call would be huge.
std::optional<Case> grown(Case call, const Dimension& dimension, int64_t count);

// As grown(), but an index that it would repeat names a new slice instead, since an op may leave
// the result unspecified where two indices meet. Gives nothing if there is no such index.
std::optional<Case> grown_with_new_indices(const Case& call, const Dimension& dimension,
                                           int64_t count);

// Splits the longest request along `dimension` in two, of which the first has `length`. Gives
// nothing if no offsets divide the dimension among requests.
std::optional<Case> with_request_split(Case call, const Dimension& dimension, int64_t length);

// Two calls that differ in only one thing, so that an experiment can tell whether a fault needs it.
struct Twins {
  Case with;
  Case without;
};

// In one the place is still special. In the other it names an ordinary slice with the same values.
std::optional<Twins> twins_for_place(Case call, const Dimension& dimension,
                                     const SpecialPlace& place);

// One still has the empty requests along `dimension`, and the other gives each a length of one.
// Gives nothing unless some requests are empty and some are not.
std::optional<Twins> twins_for_empty_requests(const Case& call, const Dimension& dimension);

}  // namespace kvassay::harness
