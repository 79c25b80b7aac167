#pragma once

#include <algorithm>
#include <vector>

#include "harness/cases/tensor_data.h"

namespace kvassay::harness {

// Sorts a tensor's rows, so that two tensors compare equal if they differ only in their rows'
// order.
inline void sort_rows(TensorData& tensor) {
  const int64_t width = tensor.row_count() * element_bytes(tensor.dtype);
  std::vector<std::vector<std::byte>> rows;
  for (auto row = tensor.bytes.begin(); row != tensor.bytes.end(); row += width)
    rows.emplace_back(row, row + width);
  std::ranges::sort(rows);
  auto to = tensor.bytes.begin();
  for (const auto& row : rows) to = std::ranges::copy(row, to).out;
}

}  // namespace kvassay::harness
