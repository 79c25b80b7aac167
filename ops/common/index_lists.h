// Reads the indices in a case, to tell which rows it uses. These are safe on any tensor, even one
// whose dtype or shape the op would refuse.
#pragma once

#include <cstdint>
#include <string_view>

#include "core/arithmetic.h"
#include "harness/cases/case.h"
#include "harness/specs/pools.h"
#include "ops/common/namespace.h"

namespace kvassay::ops {

// Returns the columns from `begin` to `end` of one row, as far as the tensor has them. A row that a
// sparse tensor does not store is all zeros, and gives a single zero.
Integers row_cells(const TensorData& tensor, int64_t row, int64_t begin, int64_t end);

// The first `count` values of a list of indices.
Integers indices_in(const Case& call, std::string_view name, int64_t count = kInt64Max);
int64_t first_index_in(const Case& call, std::string_view name);  // 0 if the list is empty.

// The result is empty unless the call has the list and stores all of its values.
Integers boundaries_in(const Case& call, std::string_view name);
// Counts the non-negative indices in [begin, end).
int64_t length_between(int64_t begin, int64_t end);

}  // namespace kvassay::ops
