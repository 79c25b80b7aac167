// Makes a failing call larger, to learn whether its fault disappears above some size.
#pragma once

#include <cstdint>
#include <optional>

#include "harness/cases/case.h"
#include "harness/shrinking/special_places.h"
#include "harness/specs/dimension.h"

namespace kvassay::harness {

// Appends `count` copies of the last slice to each axis of the dimension. An offset or a count that
// reached the old end is moved to the new end. Returns nothing if a tensor's layout does not allow
// that, or if the call would be huge.
std::optional<Case> grown(Case call, const Dimension& dimension, int64_t count);

// Like grown(), but the appended indices point to new slices instead of repeating the last index,
// since an op may leave its result unspecified where two indices are equal. Returns nothing if the
// dimension has no list of indices.
std::optional<Case> grown_with_new_indices(const Case& call, const Dimension& dimension,
                                           int64_t count);

// Splits the longest request along `dimension` into two, of which the first has `length`. Returns
// nothing unless a tensor of offsets divides the dimension among requests.
std::optional<Case> with_request_split(Case call, const Dimension& dimension, int64_t length);

// Two calls that differ in only one thing, so that an experiment can tell whether a fault needs it.
struct Twins {
  Case with;
  Case without;
};

// In `with`, the index keeps its special value. In `without`, it points to an ordinary slice that
// holds the same data.
std::optional<Twins> twins_for_place(Case call, const Dimension& dimension,
                                     const SpecialPlace& place);

// `with` keeps the empty requests along `dimension`, and `without` gives each of them a length of
// one. Returns nothing unless some requests are empty and some are not.
std::optional<Twins> twins_for_empty_requests(const Case& call, const Dimension& dimension);

}  // namespace kvassay::harness
