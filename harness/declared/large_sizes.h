// Chooses the sizes of the calls that are too costly to make often.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/declared/size_search.h"

namespace kvassay::harness {

inline constexpr int64_t kLeastCapacity = 1 << 10;

// Makes as many sizes like those of real models as a call of `budget` values has room for. The
// `spared` size stays small.
std::optional<Sizes> draw_model_sizes(const Spec& spec, const SizeSearch& search, int64_t budget,
                                      std::string_view spared, Draw& draw);

// The sizes that are lengths, such as a number of queries or of keys. A pool is none.
std::vector<std::string> lengths_of(const Spec& spec, const SizeSearch& search);

// Makes all the lengths as long together as `budget` has room for, and keeps the others small.
std::optional<Sizes> draw_long_sizes(const Spec& spec, const SizeSearch& search, int64_t budget,
                                     Draw& draw);

// Takes one size to `capacity` or past it, or else to its largest value, and keeps the others
// small.
std::optional<Sizes> draw_capacity_sizes(const Spec& spec, const SizeSearch& search,
                                         const std::string& name, int64_t capacity, Draw& draw);

}  // namespace kvassay::harness
