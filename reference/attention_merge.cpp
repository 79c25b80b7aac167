// A merge is a softmax over two keys, whose scores are the lses and whose values are the outs.
#include "core/ops/attention_merge.h"
#include "reference/attention_tensors.h"
#include "reference/reference.h"
#include "reference/views.h"

namespace kvassay::reference {
namespace {

Average merge(const AttentionMergeArgs& args, int64_t token, int64_t head) {
  Eigen::ArrayXd lses(2);
  // Row-major, or a row of a head of size 0 would be an offset from a null pointer.
  Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor> outs(2, args.out.shape[2]);
  int64_t sides = 0;
  for (const auto& [out, lse] : {std::pair{&args.out_a, &args.lse_a}, {&args.out_b, &args.lse_b}}) {
    lses(sides) = matrix<float>(*lse)(head, token);
    outs.row(sides) = load_head(*out, head, token, 1);
    if (lses(sides) != -Estimate::kInfinity) ++sides;
  }
  if (!lses.head(sides).allFinite()) return Average::non_finite(outs.cols());

  Average average = softmax_average({lses.head(sides), Eigen::ArrayXd::Zero(sides)},
                                    outs.topRows(sides), args.out.dtype);
  for (int64_t dim = 0; dim < outs.cols(); ++dim) {
    if (!outs.col(dim).head(sides).allFinite()) average.out[dim] = Estimate::non_finite();
  }
  return average;
}

}  // namespace

Outcome attention_merge(const AttentionMergeArgs& args) {
  check(args);
  AttentionResults results(args.out, args.lse);
  for (int64_t token = 0; token < args.out.shape[0] && !args.lse.is_empty(); ++token) {
    for (int64_t head = 0; head < args.out.shape[1]; ++head)
      results.set(token, head, merge(args, token, head));
  }
  return results.finish();
}

}  // namespace kvassay::reference
