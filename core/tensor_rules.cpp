#include "core/tensor_rules.h"

#include <algorithm>

#include "core/arithmetic.h"

namespace kvassay {

bool is_aligned(const Tensor& tensor, int64_t bytes) {
  return tensor.address() % bytes == 0 && (tensor.data != nullptr || tensor.is_empty());
}

bool has_negative_extent_or_stride(const Tensor& tensor) {
  const auto is_negative = [](int64_t value) { return value < 0; };
  return std::ranges::any_of(tensor.extents(), is_negative) ||
         std::ranges::any_of(tensor.steps(), is_negative);
}

bool plainly_overlaps_itself(const Tensor& tensor) {
  if (tensor.is_empty()) return false;
  for (int dim = 0; dim < tensor.rank; ++dim) {
    if (tensor.shape[dim] > 1 && tensor.strides[dim] == 0) return true;
  }
  return false;
}

bool plainly_overlap(const Tensor& a, const Tensor& b) {
  if (a.device != b.device) return false;
  const Tensor& low = a.address() <= b.address() ? a : b;
  const Tensor& high = a.address() <= b.address() ? b : a;
  const int64_t low_bytes = saturating_multiply(low.element_count(), element_bytes(low.dtype));
  return high.address() - low.address() < static_cast<uint64_t>(low_bytes) && !high.is_empty() &&
         a.is_contiguous() && b.is_contiguous();
}

}  // namespace kvassay
