#include "core/integer_list.h"

namespace kvassay {

bool is_integer_list(const Tensor& tensor) {
  return tensor.rank == 1 && (tensor.dtype == DType::kInt32 || tensor.dtype == DType::kInt64);
}

std::vector<int64_t> read_host_integers(const Tensor& list) {
  std::vector<int64_t> values(list.shape[0]);
  for (int64_t i = 0; i < list.shape[0]; ++i) {
    const int64_t at = i * list.strides[0];
    values[i] = list.dtype == DType::kInt32 ? list.as<int32_t>()[at] : list.as<int64_t>()[at];
  }
  return values;
}

}  // namespace kvassay
