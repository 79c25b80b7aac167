// Describes an op's parameters, under the names that case files use.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

#include "core/fields.h"
#include "harness/cases/tensor_data.h"

namespace kvassay::harness {

// Returns word number `index` of a comma-separated list, or an empty string.
inline std::string_view nth_name(std::string_view names, int64_t index) {
  for (; index > 0 && !names.empty(); --index) {
    const size_t comma = names.find(',');
    names.remove_prefix(comma == std::string_view::npos ? names.size() : comma + 1);
  }
  names.remove_prefix(std::min(names.find_first_not_of(' '), names.size()));
  return names.substr(0, names.find(','));
}

// Prepares a tensor for display. If its traits name the words of a row, its rows of bytes become
// rows of int64.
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
  // For a kChoice: the possible words. A case stores an index into this list.
  std::vector<std::string_view> choices = {};
  // A case may hold an index outside `choices`, because the op itself refuses it.
  bool takes_any_index = false;
  std::vector<Parameter> members = {};  // For a kList: the members of each item.
  int64_t if_absent = 0;                // The value of a scalar that a call leaves out.
  // Leaving this scalar out means something else than any of its values does.
  bool is_nullable = false;
};

}  // namespace kvassay::harness
