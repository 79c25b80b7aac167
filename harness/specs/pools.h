// A pool is a tensor argument of which one call uses only some rows, such as a KV cache.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "harness/cases/case.h"

namespace kvassay::harness {

// What an op says of the rows that a call uses of one of its pools.
struct PoolRows {
  Integers listed = {};  // In any order. They may repeat, or lie outside the pool.
  int64_t leading =
      0;  // Instead of a list: this many rows at the start, or all if there are fewer.
};

// The pools that the call has. One that holds indices into another comes before that other.
std::vector<std::string> pools_of(const Case& call);
bool is_pool(const Case& call, std::string_view name);

// The rows of a pool that the call may read or write, in ascending order. This needs the values of
// the tensors that are not pools and of the earlier pools. It is safe to ask of an invalid call.
Integers named_rows(const Case& call, const std::string& pool);
// How many those are. Unlike the list, this takes no more memory than the call's values do.
int64_t count_named_rows(const Case& call, const std::string& pool);

// The most rows that the call may use of a tensor that is no pool. That is all of them, unless a
// list of boundaries picks a part.
int64_t count_bounded_rows(const Case& call, std::string_view name, const TensorData& tensor);

// The extent of the first dimension, or 0 if the tensor has none or it is negative.
int64_t row_count_of(const TensorData& tensor);

}  // namespace kvassay::harness
