// The features of a call on which a fault may depend: sizes, scalars, dtypes, layouts and values.
// Findings store their names, so a name must not change from one release to the next.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "harness/cases/case.h"
#include "harness/specs/dimension.h"

namespace kvassay::harness {

struct Features {
  bool operator==(const Features&) const = default;

  // Most features have one number. The length of a request has one for each length in the call.
  ByName<Integers> numbers;
  ByName<std::string> choices;
};

// `variant` is the kernel that ran, if that is known.
Features features_of(const Case& call, std::string_view variant = {});

// The names of features. They read as English in the title of a finding.
namespace feature {

inline constexpr std::string_view kVariant = "the kernel variant";
inline constexpr std::string_view kRule = "the broken rule";
inline constexpr std::string_view kGraph = "a CUDA graph";
inline constexpr std::string_view kSideStream = "a side stream";
inline constexpr std::string_view kSampled = "a call too large to run whole";
inline constexpr std::string_view kWholeCase = "this very case";

inline constexpr std::string_view kPresent = "present";  // The choice of a yes-or-no feature.
inline constexpr std::string_view kUnset = "unset";      // Of a flag that the call leaves out.

std::string request_length(std::string_view offsets);
std::string dtype(std::string_view tensor);
std::string magnitude(std::string_view tensor);
std::string negative(std::string_view tensor);
std::string non_finite(std::string_view tensor);
// These two compare sizes. Where both are divided among the requests, any request may show it.
std::string more(std::string_view larger, std::string_view smaller);
std::string unequal(std::string_view one, std::string_view other);
bool is_layout(std::string_view name);

}  // namespace feature

// The size of a call along one dimension.
struct Size {
  std::string name;
  int64_t value;
};
// Nothing if the call has none of the dimension's tensors.
std::optional<Size> size_along(const Case& call, const Dimension& dimension);

// The tensor of running sums that divides a dimension among the requests, or an empty name.
std::string offsets_along(const Case& call, const Dimension& dimension);
// Whether an argument's values are places along a dimension, and so change with its size.
bool holds_places(const std::vector<Dimension>& dimensions, std::string_view name);
// The inputs whose values are data, such as tokens or queries, and not places or raw bytes.
std::vector<std::string> data_tensors(const Case& call);
// The tensors that have strides, an offset or a shared storage.
std::vector<std::string> tensors_with_odd_layout(const Case& call);

}  // namespace kvassay::harness
