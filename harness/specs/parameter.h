// What an op takes, as case files name it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

#include "harness/cases/tensor_data.h"

namespace kvassay::harness {

// What an op's descriptor says of a field, beyond its name and C++ type.
struct Traits {
  bool is_output = false;    // The op writes to it.
  bool is_result = false;    // The caller only provides its memory, so a case need not have it.
  bool has_default = false;  // A case may leave it out.
  bool rows_are_unordered = false;
  bool is_on_host = false;
  bool is_hint = false;  // Leaving it out changes no valid call's result.
  bool has_several_dtypes = false;
  bool is_read_as_bytes = false;
  int64_t alignment = 0;        // In bytes, if the op wants more than an element's.
  std::string_view axes = {};   // "slot,field": names of the dimensions, for diffs.
  std::string_view words = {};  // Names of a row's int64 words, if diffs should show those.
  std::string_view sizes = {};  // "tokens,,head_dim": the names by which a plug-in limits extents.
};

inline constexpr Traits kOutput{.is_output = true};
constexpr Traits result(std::string_view axes) {
  return {.is_output = true, .is_result = true, .axes = axes};
}
inline constexpr Traits kDefaulted{.has_default = true};
inline constexpr Traits kHint{.is_hint = true};
constexpr Traits sized(std::string_view sizes, Traits traits = {}) {
  traits.sizes = sizes;
  return traits;
}
inline constexpr Traits kAnyDtype{.has_several_dtypes = true};

// The `index`th word of a comma-separated list, or nothing.
inline std::string_view nth_name(std::string_view names, int64_t index) {
  for (; index > 0 && !names.empty(); --index) {
    const size_t comma = names.find(',');
    names.remove_prefix(comma == std::string_view::npos ? names.size() : comma + 1);
  }
  names.remove_prefix(std::min(names.find_first_not_of(' '), names.size()));
  return names.substr(0, names.find(','));
}

// The tensor as people want to see it: rows of bytes become rows of words, if they have names.
inline TensorData shown_as(TensorData tensor, const Traits& traits) {
  if (!traits.words.empty() && tensor.dtype == DType::kUint8 && tensor.shape.size() == 2 &&
      tensor.shape[1] % 8 == 0) {
    tensor.dtype = DType::kInt64;
    tensor.shape[1] /= 8;
  }
  return tensor;
}

struct Parameter {
  enum class Type : uint8_t { kTensor, kInteger, kFlag, kReal, kIntegers, kChoice, kList };

  std::string_view name;
  Type type;
  Traits traits = {};
  std::vector<std::string_view> choices = {};  // Of a kChoice, which a case holds as an index.
  bool takes_any_index = false;                // The op itself refuses a wrong one.
  std::vector<Parameter> members = {};         // Of each item of a kList.
};

}  // namespace kvassay::harness
