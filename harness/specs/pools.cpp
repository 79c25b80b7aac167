#include "harness/specs/pools.h"

#include <algorithm>

#include "harness/specs/op.h"
#include "harness/specs/parameter.h"

namespace kvassay::harness {
namespace {

Integers sorted_rows(PoolRows used, int64_t length) {
  Integers rows = std::move(used.listed);
  for (int64_t row = 0; row < std::min(used.leading, length); ++row) rows.push_back(row);
  std::erase_if(rows, [&](int64_t row) { return row < 0 || row >= length; });
  std::ranges::sort(rows);
  rows.erase(std::ranges::unique(rows).begin(), rows.end());
  return rows;
}

}  // namespace

int64_t row_count_of(const TensorData& tensor) {
  return tensor.shape.empty() ? 0 : std::max<int64_t>(tensor.length(), 0);
}

std::vector<std::string> pools_of(const Case& call) {
  std::vector<std::string> pools;
  op_of(call).for_each_argument(call, [&](const std::string& key, const Parameter& parameter) {
    if (parameter.traits.is_pool)
      pools.insert(parameter.traits.names_pool_rows ? pools.begin() : pools.end(), key);
  });
  return pools;
}

bool is_pool(const Case& call, std::string_view name) {
  return call.has(name) && op_of(call).traits_of(name).is_pool;
}

Integers named_rows(const Case& call, const std::string& pool) {
  return sorted_rows(op_of(call).pool_rows(call, pool), row_count_of(call.tensor(pool)));
}

int64_t count_named_rows(const Case& call, const std::string& pool) {
  PoolRows used = op_of(call).pool_rows(call, pool);
  const int64_t length = row_count_of(call.tensor(pool));
  return used.leading > 0 ? std::min(used.leading, length)
                          : std::ssize(sorted_rows(std::move(used), length));
}

int64_t count_bounded_rows(const Case& call, std::string_view name, const TensorData& tensor) {
  return std::min(op_of(call).most_rows_used(call, name), row_count_of(tensor));
}

}  // namespace kvassay::harness
