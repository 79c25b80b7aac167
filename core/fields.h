// Each op names its arguments once, beside its Args struct, in a function `fields(args, field)`
// that calls `field(name, member, traits)` for each of them. Case files, diffs and the C and Python
// interfaces all get the arguments from that list.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace kvassay {

// What `fields` says of an argument, beyond its name and C++ type.
struct Traits {
  bool is_output = false;    // The op writes to it.
  bool is_result = false;    // The caller only provides its memory, so a case need not have it.
  bool has_default = false;  // A call may leave it out.
  bool rows_are_unordered = false;
  bool is_on_host = false;
  bool is_hint = false;  // Leaving it out changes no valid call's result.
  bool has_several_dtypes = false;
  bool is_read_as_bytes = false;
  bool is_pool = false;  // One call uses only some of its rows, as with a KV cache.
  bool names_pool_rows =
      false;  // It is a pool whose values say which rows of other pools are used.
  bool is_read_by_rules = false;  // Checking a call's rules reads all of its values.
  // It is a size that no input's shape determines. A kernel need not take it.
  bool is_implied = false;
  int64_t alignment = 0;        // In bytes, if the op needs more than an element's alignment.
  std::string_view axes = {};   // "slot,field": names of the dimensions, for diffs.
  std::string_view words = {};  // Names of a row's int64 words, if diffs should show those.
  std::string_view sizes = {};  // "tokens,,head_dim": the names by which a plug-in limits extents.
  std::string_view dtype_of = {};  // The tensor whose dtype this one shares, if the op names one.
};

inline constexpr Traits kOutput{.is_output = true};
inline constexpr Traits kDefaulted{.has_default = true};
inline constexpr Traits kHint{.is_hint = true};
inline constexpr Traits kAnyDtype{.has_several_dtypes = true};
inline constexpr Traits kPool{.is_pool = true};
inline constexpr Traits kSlotTablePool{.is_pool = true, .names_pool_rows = true};

constexpr Traits as_result(std::string_view axes) {
  return {.is_output = true, .is_result = true, .axes = axes};
}

constexpr Traits sized(std::string_view sizes, Traits traits = {}) {
  traits.sizes = sizes;
  return traits;
}

// The names of an enum's values, in order. An enum that is an argument has an overload of
// `choices_of` that returns this.
struct Choices {
  std::span<const std::string_view> names;
  bool takes_any_index = false;  // The op's own rules refuse a value that has no name.
};

}  // namespace kvassay
