#include "ops/attention/attention_merge.h"

#include <cmath>

#include "harness/generation/reals.h"
#include "harness/generation/tensor_breakers.h"
#include "harness/generation/tensors.h"
#include "harness/generation/views.h"
#include "ops/common/specs.h"

namespace kvassay::ops {
namespace {

struct LogSumStyle {
  double mean;
  double deviation;
};

void set_side(Case& call, const std::string& side, LogSumStyle style, Draw& draw) {
  TensorData& out = call.tensor("out_" + side);
  const DType dtype = out.dtype;
  const Integers shape = out.shape;
  const int64_t empty_odds = draw.pick({0, 0, 5, 2, 1});
  const int64_t wild_odds = draw.pick({0, 0, 0, 20});
  Draw bulk = draw.fork();
  if (draw.scale() != Scale::kVast && draw.one_in(2)) out = draw_values(dtype, shape, draw);
  TensorData lse = real_tensor(DType::kFloat32, {shape[1], shape[0]}, [&](int64_t) {
    return style.mean + style.deviation * about_normal(bulk);
  });
  for (int64_t row = 0; row < lse.count(); ++row) {
    std::byte* log_sum = lse.at(row % shape[1] * shape[0] + row / shape[1]);
    if (bulk.one_in(wild_odds)) store_real(DType::kFloat32, log_sum, draw_non_finite(bulk));
    // An empty side must be ignored, whatever its `out` holds. A non-finite value in any other
    // side's `out` must reach the result.
    const bool is_empty = bulk.one_in(empty_odds);
    if (is_empty) store_real(DType::kFloat32, log_sum, -INFINITY);
    if ((is_empty || bulk.one_in(wild_odds)) && shape[2] > 0)
      store_real(dtype, out.at(row * shape[2] + bulk.below(shape[2])), draw_non_finite(bulk));
  }
  call.set("lse_" + side, std::move(lse));
}

}  // namespace

ByName<TensorData> AttentionMergeOp::results(const Case& call) {
  const TensorData& first = call.tensor("out_a");
  const Integers shape = first.shape.size() == 3 ? first.shape : Integers{0, 0, 0};
  return {{"out", TensorData::without_values(first.dtype, shape)},
          {"lse", TensorData::without_values(DType::kFloat32, {shape[1], shape[0]})}};
}

Spec AttentionMergeOp::spec() {
  return read_spec(R"({
    "name": "attention_merge",
    "args": [
      {"name": "out_a", "is": "In", "shape": "queries heads value_dim",
       "dtypes": ["bfloat16", "float16", "float32"]},
      {"name": "lse_a", "is": "In", "shape": "heads queries", "dtypes": ["float32"]},
      {"name": "out_b", "is": "In", "shape": "queries heads value_dim", "like": "out_a"},
      {"name": "lse_b", "is": "In", "shape": "heads queries", "dtypes": ["float32"]},
      {"name": "out", "is": "Out", "shape": "queries heads value_dim", "like": "out_a"},
      {"name": "lse", "is": "Out", "shape": "heads queries", "dtypes": ["float32"]}],
    "sizes": {"heads": {"min": 0, "max": 16777216}, "value_dim": {"min": 0, "max": 16777216}}})");
}

void AttentionMergeOp::complete(Case& call, Draw& draw) {
  const bool is_large = draw.scale() == Scale::kVast;
  const auto style = is_large && !draw.one_in(4) ? LogSumStyle{5, 1}
                                                 : draw.pick<LogSumStyle>({{5, 1},
                                                                           {5, 1},
                                                                           {0, 5},
                                                                           {0, 100},
                                                                           {9000, 3},
                                                                           {-5e4, 3},
                                                                           {1e11, 1e4},
                                                                           {-1e11, 0},
                                                                           {0, 2e38}});
  set_side(call, "a", style, draw);
  set_side(call, "b", style, draw);
  if (!is_large && draw.one_in(3)) pack_heads(call, {"out_a", "out_b", "out"}, draw);
}

Work AttentionMergeOp::work(const Case& call) {
  const TensorData& out = call.tensor("out_a");
  const int64_t row_bytes =
      out.shape[2] * element_bytes(out.dtype) + element_bytes(DType::kFloat32);
  return {.device_bytes = 3 * out.shape[0] * out.shape[1] * row_bytes};
}

void AttentionMergeOp::make_giant(Case& call, Draw& draw) {
  const Integers shape = draw_giant_shape(3, draw);
  for (const std::string side : {"_a", "_b", ""}) {
    call.set("out" + side, TensorData::sparse_zeros(DType::kFloat16, shape));
    const Integers rows{shape[1], shape[0]};
    call.set("lse" + side, shape[2] > 2 ? TensorData::filled(DType::kFloat32, rows)
                                        : TensorData::sparse_zeros(DType::kFloat32, rows));
  }
}

void AttentionMergeOp::add_breakers(Breakers& breakers) {
  TensorBreakers tensors(breakers, "attention_merge: ", add_results);
  const Target first = strided("out_a");
  TensorBreakers::Targets inputs{strided("lse_a"), strided("out_b"), strided("lse_b")};
  const TensorBreakers::Targets outputs{strided("out"), strided("lse")};

  tensors.rank({first});
  tensors.on(first, "dtype", [](Victim& victim) {
    change_dtype(victim, {DType::kFloat16, DType::kBfloat16, DType::kFloat32});
    return "out_a must have dtype torch.float16, torch.bfloat16 or torch.float32, got " +
           torch_name(victim.tensor.dtype);
  });
  for (const TensorBreakers::Targets& targets : {inputs, outputs}) {
    tensors.shape(targets);
    tensors.dtype(targets);
    tensors.device(targets, first);
  }
  inputs.push_back(first);
  tensors.safe_to_launch(
      {.first = first, .inputs = inputs, .outputs = outputs, .has_status = false});
  for (const Target& output : outputs) tensors.self_overlap(output);
}

std::vector<Dimension> AttentionMergeOp::dimensions(const Case& /*call*/) {
  const auto along = [](int out_dim, int lse_dim) {
    Dimension dimension;
    for (const std::string side : {"_a", "_b", ""}) {
      dimension.axes.push_back({"out" + side, out_dim});
      if (lse_dim >= 0) dimension.axes.push_back({"lse" + side, lse_dim});
    }
    return dimension;
  };
  return {along(0, 1), along(1, 0), along(2, -1)};
}

}  // namespace kvassay::ops
