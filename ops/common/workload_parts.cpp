#include "ops/common/workload_parts.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "harness/generation/tensors.h"

namespace kvassay::ops {

Integers ragged(int64_t count, int64_t least, int64_t span, int64_t step) {
  Integers lengths;
  for (int64_t i = 0; i < count; ++i) lengths.push_back(least + step * i % span);
  return lengths;
}

int64_t capacity_for(int64_t count, int64_t usual) {
  return std::max(static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count))), usual);
}

Draw fixed_draw() { return {1, Scale::kVast}; }

TensorData zeros(DType dtype, Integers shape) {
  return TensorData::filled(dtype, std::move(shape));
}

TensorData pool_with(DType dtype, Integers shape, Integers used_rows, Draw& draw) {
  std::ranges::sort(used_rows);
  used_rows.erase(std::ranges::unique(used_rows).begin(), used_rows.end());
  if (2 * std::ssize(used_rows) > shape[0]) return random_bytes(dtype, std::move(shape), draw);
  const int64_t rows = std::exchange(shape[0], std::ssize(used_rows));
  TensorData pool = random_bytes(dtype, std::move(shape), draw);
  pool.shape[0] = rows;
  pool.rows = std::move(used_rows);
  return pool;
}

}  // namespace kvassay::ops
