#include "core/ops/topk_capture.h"
#include "reference/reference.h"
#include "reference/views.h"

namespace kvassay::reference {

Outcome topk_capture(const TopkCaptureArgs& args) {
  check(args);
  const Tensor& indices = args.topk_indices;
  for (int64_t token = 0; token < indices.shape[0] && !indices.is_empty(); ++token) {
    auto layers = slice<int32_t>(args.device_buffer, token);
    if (indices.dtype == DType::kInt32) {
      layers.row(args.layer_id) = matrix<int32_t>(indices).row(token);
    } else {
      layers.row(args.layer_id) = matrix<int64_t>(indices).row(token).cast<int32_t>();
    }
  }
  return {};
}

}  // namespace kvassay::reference
