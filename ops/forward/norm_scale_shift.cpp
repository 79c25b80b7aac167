#include "ops/forward/norm_scale_shift.h"

#include <array>
#include <numeric>

#include "harness/declared/data_values.h"
#include "harness/generation/reals.h"
#include "harness/generation/tensors.h"
#include "harness/generation/views.h"

namespace kvassay::ops {
namespace {

constexpr std::array kBroadcast{"gate", "scale", "shift"};

Integers draw_broadcast_shape(const Integers& x, Draw& draw) {
  // A large call broadcasts over the batch, because a far lead would make its batch longer.
  if (draw.scale() == Scale::kVast) return Integers{1, x[2]};
  const int64_t frames = std::gcd(x[1], draw.pick({1, 2, 6, 12}));
  const auto one_or_all = [&](int dim) { return draw.pick({1, x[dim]}); };
  return draw.pick<Integers>({{1},
                              {x[2]},
                              {one_or_all(0), x[2]},
                              {one_or_all(0), one_or_all(1), x[2]},
                              {x[0], frames, 1, x[2]}});
}

}  // namespace

void NormScaleShiftOp::complete(Case& call, Draw& draw) {
  call.erase("residual_out");  // It is supplied whenever there is a residual.
  const bool has_packs = draw.one_in(2) && draw.scale() != Scale::kVast;
  if (has_packs) pack_rows(call, {"x", "residual", "weight", "bias"}, "dim", draw);
  const TensorData& x = call.tensor("x");
  for (const std::string name : kBroadcast) {
    if (name == "gate" && (draw.one_in(3) || !call.has("residual"))) continue;
    const DType dtype = draw.dtype({x.dtype, x.dtype, DType::kFloat32, DType::kFloat16});
    call.set(name, draw_data({}, dtype, draw_broadcast_shape(x.shape, draw), draw));
    if (has_packs) explicit_strides(call.tensor(name));
  }
  if (draw.one_in(8) && call.has("residual"))
    call.tensor("residual").convert(draw_float_dtype(draw));
}

void NormScaleShiftOp::make_giant(Case& call, Draw& draw) {
  Integers shape = draw_giant_shape(2, draw);
  shape.push_back(draw.pick({1, 8}));
  for (const char* name : {"x", "out"})
    call.set(name, TensorData::sparse_zeros(DType::kFloat16, shape));
  for (const char* name : {"scale", "shift"})
    call.set(name, TensorData::filled(DType::kFloat16, {shape[2]}));
  call.set("norm_type", static_cast<int64_t>(NormType::kRms));
}

ByName<TensorData> NormScaleShiftOp::results(const Case& call) {
  ByName<TensorData> results = FromSpec::results(call);
  if (call.has("residual")) results["residual_out"] = results.at("out");
  return results;
}

Work NormScaleShiftOp::work(const Case& call) {
  const TensorData& x = call.tensor("x");
  return {.device_bytes =
              (call.has("residual") ? 4 : 2) * x.length() * x.row_count() * element_bytes(x.dtype)};
}

// A broadcast tensor shares a dimension with x only if it has the same extent there.
std::vector<Dimension> NormScaleShiftOp::dimensions(const Case& call) {
  const Integers& x = call.tensor("x").shape;
  std::vector<Dimension> all(x.size() == 3 ? 3 : 0);
  for (const auto& [name, value] : call.args) {
    const auto* tensor = std::get_if<TensorData>(&value);
    const int rank = tensor != nullptr && !all.empty() ? static_cast<int>(tensor->shape.size()) : 0;
    for (int dim = 0; dim < rank; ++dim) {
      const int of_x = dim == rank - 1 ? 2 : dim;
      if ((dim < 2 || dim == rank - 1) && tensor->shape[dim] == x[of_x])
        all[of_x].axes.push_back({name, dim});
    }
  }
  return all;
}

}  // namespace kvassay::ops
