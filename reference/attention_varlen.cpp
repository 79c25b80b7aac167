#include <algorithm>
#include <cmath>
#include <limits>

#include "core/ops/attention_varlen.h"
#include "reference/attention_tensors.h"
#include "reference/reference.h"

namespace kvassay::reference {
namespace {

using Eigen::ArrayXd;
using Eigen::MatrixXd;

// A little under the largest float, to which rounding could take a sum of 576 products.
constexpr double kLargestScore = std::numeric_limits<float>::max() * (1 - 0x1p-13);

struct Sequence {
  int64_t first_query;
  int64_t queries;
  int64_t first_key;
  int64_t keys;
};

int64_t keys_seen(const AttentionVarlenArgs& args, const Sequence& sequence, int64_t query) {
  return args.causal ? std::max<int64_t>(query + 1 + sequence.keys - sequence.queries, 0)
                     : sequence.keys;
}

double scale_of(const AttentionVarlenArgs& args) {
  return args.softmax_scale.value_or(1 / std::sqrt(static_cast<double>(args.q.shape[2])));
}

// False if the inputs leave the sequence's results unspecified.
bool attend(const AttentionVarlenArgs& args, const Sequence& sequence, int64_t kv_head,
            AttentionResults& results) {
  const auto head_size = static_cast<double>(args.q.shape[2]);
  const double scale = scale_of(args);
  const MatrixXd k = load_head(args.k, kv_head, sequence.first_key, sequence.keys);
  const MatrixXd v = load_head(args.v, kv_head, sequence.first_key, sequence.keys);
  const MatrixXd k_sizes = k.cwiseAbs();
  if (!k.allFinite() || !v.allFinite()) return false;

  const int64_t group = args.q.shape[1] / args.k.shape[1];
  for (int64_t head = kv_head * group; head < (kv_head + 1) * group; ++head) {
    for (int64_t i = 0; i < sequence.queries; ++i) {
      const Eigen::VectorXd query =
          load_head(args.q, head, sequence.first_query + i, 1).transpose();
      const ArrayXd sizes = k_sizes * query.cwiseAbs();
      if (!query.allFinite() || (sizes * std::max(std::abs(scale), 1.0) > kLargestScore).any())
        return false;

      const int64_t seen = keys_seen(args, sequence, i);
      Scores scores{.values = scale * (k.topRows(seen) * query)};
      scores.errors =
          (2 * (head_size + 4) * kFloat32Roundoff * std::abs(scale) + 0x1p-149) * sizes.head(seen) +
          16 * kFloat32Roundoff * scores.values.abs() + std::abs(scale) * head_size * 0x1p-126;
      results.set(sequence.first_query + i, head,
                  softmax_average(scores, v.topRows(seen), args.q.dtype));
    }
  }
  return true;
}

// Marks the elements whose exact value is not finite, and leaves the others unspecified.
Average non_finite_part(const ArrayXd& scores, const Eigen::Ref<const MatrixXd>& values) {
  Average average{.out = std::vector<Estimate>(values.cols())};
  if (scores.size() == 0) return average;
  const auto has_weight = (scores > -Estimate::kInfinity).eval();
  if (!(scores < Estimate::kInfinity).all() || !has_weight.any())
    return Average::non_finite(values.cols());
  for (Eigen::Index column = 0; column < values.cols(); ++column) {
    if ((has_weight && !values.col(column).array().isFinite()).any())
      average.out[column] = Estimate::non_finite();
  }
  return average;
}

// For a sequence whose results are unspecified: an input that is not finite must still show in
// them.
void require_non_finite_results(const AttentionVarlenArgs& args, const Sequence& sequence,
                                int64_t kv_head, AttentionResults& results) {
  // The sign alone decides which scores are infinite, and it cannot make a finite one overflow.
  const double scale = scale_of(args);
  const double sign = scale == 0 ? 0 : std::copysign(1.0, scale);
  const MatrixXd k = load_head(args.k, kv_head, sequence.first_key, sequence.keys);
  const MatrixXd v = load_head(args.v, kv_head, sequence.first_key, sequence.keys);
  const int64_t group = args.q.shape[1] / args.k.shape[1];
  for (int64_t head = kv_head * group; head < (kv_head + 1) * group; ++head) {
    for (int64_t i = 0; i < sequence.queries; ++i) {
      const int64_t token = sequence.first_query + i;
      const int64_t seen = keys_seen(args, sequence, i);
      const ArrayXd products =
          k.topRows(seen) * load_head(args.q, head, token, 1).row(0).transpose();
      results.set(token, head, non_finite_part(sign * products, v.topRows(seen)));
    }
  }
}

}  // namespace

Outcome attention_varlen(const AttentionVarlenArgs& args) {
  read_boundaries_and_check(args, read_host_integers);
  const std::vector<int64_t> queries = read_host_integers(*args.cu_seqlens_q);
  const std::vector<int64_t> keys = read_host_integers(*args.cu_seqlens_k);
  if (args.cu_seqlens_q_host.value_or(queries) != queries ||
      args.cu_seqlens_k_host.value_or(keys) != keys) {
    return finish({.bad_data = true, .status_is_open = true}, args.status);
  }

  AttentionResults results(args.out, args.lse);
  for (size_t i = 0; i + 1 < queries.size(); ++i) {
    const Sequence sequence{queries[i], queries[i + 1] - queries[i], keys[i],
                            keys[i + 1] - keys[i]};
    if (sequence.queries == 0) continue;
    bool is_specified = true;
    for (int64_t kv_head = 0; kv_head < args.k.shape[1] && is_specified; ++kv_head) {
      is_specified = attend(args, sequence, kv_head, results);
    }
    for (int64_t kv_head = 0; kv_head < args.k.shape[1] && !is_specified; ++kv_head) {
      require_non_finite_results(args, sequence, kv_head, results);
    }
  }
  return results.finish();
}

}  // namespace kvassay::reference
