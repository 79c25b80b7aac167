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

  // Most features have one value. A request's length has one for each distinct length in the call.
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

// The value of a yes-or-no feature that a call has.
inline constexpr std::string_view kPresent = "present";
// The value of a flag or a choice that the call leaves out.
inline constexpr std::string_view kUnset = "unset";

std::string request_length(std::string_view offsets);
std::string dtype(std::string_view tensor);
std::string magnitude(std::string_view tensor);
std::string negative(std::string_view tensor);
std::string non_finite(std::string_view tensor);
// These two name a comparison of sizes. If both sizes are divided among the requests, the feature
// is present when the comparison holds for any one request.
std::string more(std::string_view larger, std::string_view smaller);
std::string unequal(std::string_view one, std::string_view other);
bool is_layout(std::string_view name);

}  // namespace feature

// The size of a call along one dimension.
struct Size {
  std::string name;
  int64_t value;
};
// Returns nothing if the call has none of the dimension's tensors.
std::optional<Size> size_along(const Case& call, const Dimension& dimension);

// Returns the name of the tensor of running sums that divides the dimension among requests, or an
// empty string if there is none.
std::string offsets_along(const Case& call, const Dimension& dimension);
// Whether an argument holds indices, offsets or counts along a dimension, and so has to change with
// that dimension's size.
bool holds_places(const std::vector<Dimension>& dimensions, std::string_view name);
// The inputs that hold data, such as tokens or queries, as opposed to indices or raw bytes.
std::vector<std::string> data_tensors(const Case& call);
// The tensors that have strides, an offset or a shared storage.
std::vector<std::string> tensors_with_odd_layout(const Case& call);

}  // namespace kvassay::harness
