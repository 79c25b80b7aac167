#include "ops/common/index_lists.h"

#include <algorithm>

namespace kvassay::ops {

Integers row_cells(const TensorData& tensor, int64_t row, int64_t begin, int64_t end) {
  const int64_t width = tensor.row_count();
  begin = std::max<int64_t>(begin, 0);
  end = std::min(end, width);
  if (is_float(tensor.dtype) || row < 0 || row >= row_count_of(tensor) || begin >= end) return {};
  if (tensor.rows) {
    const auto held = std::ranges::lower_bound(*tensor.rows, row);
    if (held == tensor.rows->end() || *held != row) return {0};
    row = held - tensor.rows->begin();
  }
  Integers values;
  for (int64_t column = begin; column < end; ++column)
    values.push_back(tensor.get(row * width + column));
  return values;
}

Integers indices_in(const Case& call, std::string_view name, int64_t count) {
  const TensorData& tensor = call.tensor(name);
  if (is_float(tensor.dtype)) return {};
  Integers values = tensor.integers();
  if (!tensor.rows) values.resize(std::clamp<int64_t>(count, 0, std::ssize(values)));
  if (tensor.rows && std::ssize(*tensor.rows) < row_count_of(tensor)) values.push_back(0);
  return values;
}

int64_t first_index_in(const Case& call, std::string_view name) {
  const Integers values = indices_in(call, name);
  return values.empty() ? 0 : values.front();
}

Integers boundaries_in(const Case& call, std::string_view name) {
  if (!call.has(name)) return {};
  const TensorData& list = call.tensor(name);
  return list.count() == row_count_of(list) ? indices_in(call, name) : Integers();
}

int64_t length_between(int64_t begin, int64_t end) {
  begin = std::max<int64_t>(begin, 0);
  return std::max(begin, end) - begin;
}

}  // namespace kvassay::ops
