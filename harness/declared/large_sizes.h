// Chooses the sizes of the calls that are too costly to make often.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/declared/size_search.h"

namespace kvassay::harness {

inline constexpr int64_t kLeastCapacity = 1 << 10;

// Gives as many sizes as possible the values of real models, within a `budget` of values for the
// whole call. The size named `spared` stays small.
std::optional<Sizes> draw_model_sizes(const Spec& spec, const SizeSearch& search, int64_t budget,
                                      std::string_view spared, Draw& draw);

// Returns the names of the sizes that are lengths, such as a number of queries or of keys. The size
// of a pool does not count.
std::vector<std::string> lengths_of(const Spec& spec, const SizeSearch& search);

// Grows all lengths together as far as `budget` allows, and keeps the other sizes small.
std::optional<Sizes> draw_long_sizes(const Spec& spec, const SizeSearch& search, int64_t budget,
                                     Draw& draw);

// Sets the size `name` to `capacity` or beyond, or to its largest allowed value if that is less.
// The other sizes stay small.
std::optional<Sizes> draw_capacity_sizes(const Spec& spec, const SizeSearch& search,
                                         const std::string& name, int64_t capacity, Draw& draw);

}  // namespace kvassay::harness
