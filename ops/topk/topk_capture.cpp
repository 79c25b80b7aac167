#include "ops/topk/topk_capture.h"

#include <fmt/format.h>

#include "harness/generation/tensor_breakers.h"
#include "harness/generation/tensors.h"
#include "harness/generation/views.h"
#include "ops/common/specs.h"

namespace kvassay::ops {

Spec TopkCaptureOp::spec() {
  return read_spec(R"({
    "name": "topk_capture",
    "args": [
      {"name": "topk_indices", "is": "In", "shape": "tokens kd", "dtypes": ["int32", "int64"]},
      {"name": "device_buffer", "is": "InOut", "shape": "held layers kd", "dtypes": ["int32"]}],
    "sizes": {"held": "tokens + spare", "spare": [0, 1, 3], "kd": {"min": 0, "max": 16777216}}})");
}

void TopkCaptureOp::complete(Case& call, Draw& draw) {
  TensorData& buffer = call.tensor("device_buffer");
  buffer = unwritten(buffer.dtype, buffer.shape);
  call.set("layer_id", draw.pick({0, buffer.shape[1] - 1, draw.below(buffer.shape[1])}));
}

Work TopkCaptureOp::work(const Case& call) {
  const TensorData& indices = call.tensor("topk_indices");
  return {.device_bytes = indices.count() * (element_bytes(indices.dtype) + 4)};
}

void TopkCaptureOp::make_giant(Case& call, Draw& draw) {
  const Integers shape = draw_giant_shape(2, draw);
  call.set("device_buffer", TensorData::sparse_zeros(DType::kInt32, {shape[0], 1, shape[1]}));
  call.set("layer_id", int64_t{0});
  call.set("topk_indices", TensorData::sparse_zeros(DType::kInt32, shape));
}

void TopkCaptureOp::add_breakers(Breakers& breakers) {
  TensorBreakers tensors(breakers, "topk_capture: ");
  const Target buffer = strided("device_buffer");
  const Target indices = strided("topk_indices");

  tensors.rank({buffer, indices});
  tensors.dtype({buffer});
  tensors.on(indices, "dtype", [](Victim& victim) {
    change_dtype(victim, {DType::kInt32, DType::kInt64});
    return "topk_indices must have dtype torch.int32 or torch.int64, got " +
           torch_name(victim.tensor.dtype);
  });
  tensors.on(indices, "width", [](Victim& victim) {
    const int64_t wanted = change_extent(victim, 1);
    return fmt::format("topk_indices must have device_buffer's {} indices a token, got {}", wanted,
                       victim.tensor.shape[1]);
  });
  tensors.on(indices, "batch", [](Victim& victim) {
    const int64_t most = victim.call.tensor("device_buffer").length();
    victim.tensor.reshape({most + victim.draw.pick({1, 1, 9}), victim.tensor.shape[1]});
    return fmt::format("topk_indices has {} tokens, but device_buffer holds at most {}",
                       victim.tensor.length(), most);
  });
  breakers.add(
      "layer_id.range",
      [](Case& call, Draw& draw) {
        const int64_t layers = call.tensor("device_buffer").shape[1];
        call.set("layer_id", draw.pick({layers, -1, -layers, int64_t{1} << 32}));
        return fmt::format("topk_capture: layer_id={} is outside device_buffer's {} layers",
                           call.integer("layer_id"), layers);
      },
      ErrorKind::kIndexError);
  tensors.device({indices}, buffer);
  tensors.safe_to_launch(
      {.first = buffer, .inputs = {indices}, .outputs = {buffer}, .has_status = false});
  tensors.self_overlap(buffer);
}

std::vector<Dimension> TopkCaptureOp::dimensions(const Case& /*call*/) {
  return {{.axes = {{"device_buffer"}, {"topk_indices"}}},
          {.axes = {{"device_buffer", 1}}, .places = {"layer_id"}},
          {.axes = {{"device_buffer", 2}, {"topk_indices", 1}}}};
}

PoolRows TopkCaptureOp::pool_rows(const Case& call, const std::string& /*pool*/) {
  return {.leading = row_count_of(call.tensor("topk_indices"))};
}

}  // namespace kvassay::ops
