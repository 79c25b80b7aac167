// A pool is a tensor argument of which one call uses only some rows, such as a KV cache.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "harness/cases/case.h"

namespace kvassay::harness {

// The rows of a pool that one call uses, as the op reports them.
struct PoolRows {
  Integers listed = {};  // In any order. They may repeat, or lie outside the pool.
  int64_t leading =
      0;  // Instead of a list: this many rows at the start, or all if there are fewer.
};

// Returns the names of the call's pools. A pool that holds indices into another comes before that
// other.
std::vector<std::string> pools_of(const Case& call);
bool is_pool(const Case& call, std::string_view name);

// Returns the rows of a pool that the call may read or write, in ascending order. The call must
// have the values of its earlier pools and of all tensors that are not pools. It may be invalid.
Integers named_rows(const Case& call, const std::string& pool);
// Counts the rows that named_rows() returns. Unlike that list, this takes no more memory than the
// call's values do.
int64_t count_named_rows(const Case& call, const std::string& pool);

// The most rows that the call may use of a tensor that is not a pool. That is all of its rows,
// unless a list of boundaries selects a part.
int64_t count_bounded_rows(const Case& call, std::string_view name, const TensorData& tensor);

// The extent of the first dimension, or 0 if the tensor has none or it is negative.
int64_t row_count_of(const TensorData& tensor);

}  // namespace kvassay::harness
