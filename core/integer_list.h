// Reads a 1-D int32 or int64 tensor that may lie on a device. A few rules depend on the values of
// such a tensor.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "core/tensor.h"

namespace kvassay {

using ReadIntegers = std::function<std::vector<int64_t>(const Tensor&)>;

bool is_integer_list(const Tensor& tensor);
// The ReadIntegers for memory that the host can read.
std::vector<int64_t> read_host_integers(const Tensor& list);

}  // namespace kvassay
