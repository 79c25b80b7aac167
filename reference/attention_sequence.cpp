#include "reference/attention_sequence.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace kvassay::reference {
namespace {

using Eigen::ArrayXd;
using Eigen::MatrixXd;
using Eigen::VectorXd;

// A little under the largest float, to which rounding could take a sum of 576 products.
constexpr double kLargestScore = std::numeric_limits<float>::max() * (1 - 0x1p-13);

struct SeenKeys {
  int64_t first;
  int64_t count;
};

SeenKeys keys_seen(const AttentionSequence& sequence, int64_t keys, int64_t query) {
  const int64_t position = query + keys - sequence.queries;
  const bool sees_first = sequence.window_left < 0 || position <= sequence.window_left;
  const bool sees_last = sequence.window_right < 0 || keys - 1 - position <= sequence.window_right;
  const int64_t first = sees_first ? 0 : position - sequence.window_left;
  const int64_t end = sees_last ? keys : position + sequence.window_right + 1;
  return {first, std::max<int64_t>(end - first, 0)};
}

double product_descale(const KvHead& kv) {
  return kv.q_descale.value_or(1) * kv.k_descale.value_or(1);
}

bool has_usual_descales(const KvHead& kv) {
  return std::ranges::all_of(std::array{kv.q_descale, kv.k_descale, kv.v_descale},
                             [](auto descale) {
                               const double size = std::abs(descale.value_or(1));
                               return size == 0 || (size >= 0x1p-30 && size <= 0x1p30);
                             });
}

bool has_usual_sinks(const AttentionSequence& sequence) {
  return std::ranges::all_of(sequence.sinks, [](double sink) {
    return sink == -Estimate::kInfinity || std::abs(sink) <= 0x1p60;
  });
}

std::optional<double> sink_of(const AttentionSequence& sequence, int64_t head) {
  if (sequence.sinks.empty() || sequence.sinks[head] == -Estimate::kInfinity) return std::nullopt;
  return sequence.sinks[head];
}

ArrayXd with_one_more(ArrayXd terms, double term) {
  terms.conservativeResize(terms.size() + 1);
  terms(terms.size() - 1) = term;
  return terms;
}

MatrixXd with_row_of_zeros(const Eigen::Ref<const MatrixXd>& values) {
  MatrixXd rows = MatrixXd::Zero(values.rows() + 1, values.cols());
  rows.topRows(values.rows()) = values;
  return rows;
}

// `sizes` has the sum of the sizes of each product's terms.
Scores scores_of(const AttentionSequence& sequence, const KvHead& kv, const VectorXd& query,
                 const Eigen::Ref<const MatrixXd>& keys, const ArrayXd& sizes) {
  const auto depth = static_cast<double>(query.size());
  const bool has_descale = kv.q_descale || kv.k_descale;
  const double descale = std::abs(product_descale(kv));
  const double scale = std::abs(sequence.scale);
  const double roundings = depth + (has_descale ? 6 : 4);
  Scores scores{.values = sequence.scale * product_descale(kv) * (keys * query)};
  scores.errors = (2 * roundings * kFloat32Roundoff * scale + 0x1p-149) * descale * sizes +
                  16 * kFloat32Roundoff * scores.values.abs() +
                  scale * (has_descale ? descale + 1 : 1) * depth * 0x1p-126;
  if (sequence.may_use_float16) {
    const double lost = 0x1p-39 * std::max(query.cwiseAbs().maxCoeff(), 0x1p-64);
    scores.errors += scale * (descale * lost * keys.cwiseAbs().rowwise().sum().array() + 0x1p-110);
  }
  if (const double cap = sequence.softcap; cap > 0) {
    const ArrayXd capped_size = cap * (scores.values.abs() / cap).tanh();
    const ArrayXd least = cap * ((scores.values.abs() - scores.errors) / cap).tanh();
    scores.errors = capped_size - least + 48 * kFloat32Roundoff * capped_size + cap * 0x1p-126;
    scores.values = capped_size * scores.values.sign();
  }
  return scores;
}

// A result that may pass the dtype's range is left unspecified.
void descale_values(Average& average, double descale, const Eigen::Ref<const MatrixXd>& values,
                    DType dtype) {
  const double largest = dtype == DType::kFloat16 ? 65504 : 0x1.FEp127;
  const double underflow =
      (dtype == DType::kFloat16 ? 0x1p-25 : 0) +
      static_cast<double>(values.rows() + 1) * 0x1p-126 * (1 + values.cwiseAbs().maxCoeff());
  for (Estimate& estimate : average.out) {
    const double exact = estimate.exact * descale;
    const double slack = underflow + 4 * kFloat32Roundoff * std::abs(descale) *
                                         std::max(-estimate.low, estimate.high);
    const auto [low, high] = std::minmax({estimate.low * descale, estimate.high * descale});
    const double bound = estimate.bound * std::abs(descale) * (1 + 4 * kFloat32Roundoff) +
                         4 * kFloat32Roundoff * std::abs(exact) + underflow;
    // All that the descale adds to the bound is leeway.
    const auto kept = static_cast<float>(estimate.bound * std::abs(descale) / bound);
    estimate = std::abs(exact) + bound > largest
                   ? Estimate{}
                   : Estimate{.exact = exact,
                              .bound = bound,
                              .low = low - slack,
                              .high = high + slack,
                              .leeway = 1 - (1 - estimate.leeway) * kept,
                              .spread = estimate.spread * kept};
  }
}

// False if the inputs leave the sequence's results unspecified.
bool attend_with(const AttentionSequence& sequence, int64_t kv_head, AttentionResults& results) {
  const KvHead kv = sequence.load_kv_head(kv_head);
  if (!kv.k.allFinite() || !kv.v.allFinite() || !has_usual_descales(kv)) return false;
  const MatrixXd k_sizes = kv.k.cwiseAbs();
  const double descale = std::abs(product_descale(kv));
  const double growth = std::max(std::abs(sequence.scale), 1.0) * std::max(descale, 1.0);

  for (int64_t head = kv_head * sequence.group; head < (kv_head + 1) * sequence.group; ++head) {
    for (int64_t i = 0; i < sequence.queries; ++i) {
      const VectorXd query = sequence.load_query(sequence.first_query + i, head);
      const ArrayXd sizes = k_sizes * query.cwiseAbs();
      if (!query.allFinite() || (sizes * growth > kLargestScore).any()) return false;
      if (sequence.may_use_float16 && query.cwiseAbs().maxCoeff() * descale > 0x1p128) return false;

      const auto [first, count] = keys_seen(sequence, kv.k.rows(), i);
      Scores scores = scores_of(sequence, kv, query, kv.k.middleRows(first, count),
                                sizes.segment(first, count));
      const auto values = kv.v.middleRows(first, count);
      Average average;
      if (const std::optional<double> sink = sink_of(sequence, head)) {
        scores = {with_one_more(scores.values, *sink),
                  with_one_more(scores.errors, 16 * kFloat32Roundoff * std::abs(*sink) + 0x1p-80)};
        average = softmax_average(scores, with_row_of_zeros(values), sequence.dtype,
                                  sequence.may_use_float16);
      } else {
        average = softmax_average(scores, values, sequence.dtype, sequence.may_use_float16);
      }
      if (kv.v_descale && count > 0) descale_values(average, *kv.v_descale, values, sequence.dtype);
      results.set(sequence.first_query + i, head, average);
    }
  }
  return true;
}

// Marks the elements whose exact value is not finite, and leaves the others unspecified.
Average non_finite_part(const ArrayXd& scores, const Eigen::Ref<const MatrixXd>& values,
                        bool has_sink) {
  Average average{.out = std::vector<Estimate>(values.cols())};
  if (scores.size() == 0) return average;
  const auto has_weight = (scores > -Estimate::kInfinity).eval();
  if (!(scores < Estimate::kInfinity).all() || (!has_weight.any() && !has_sink))
    return Average::non_finite(values.cols());
  for (Eigen::Index column = 0; column < values.cols(); ++column) {
    if ((has_weight && !values.col(column).array().isFinite()).any())
      average.out[column] = Estimate::non_finite();
  }
  return average;
}

// For a sequence whose results are unspecified: a query, key or value that is not finite must still
// show in them.
void require_non_finite_results(const AttentionSequence& sequence, int64_t kv_head,
                                AttentionResults& results) {
  const KvHead kv = sequence.load_kv_head(kv_head);
  // The sign alone decides which scores are infinite, and it cannot make a finite one overflow.
  const double scale = sequence.scale * product_descale(kv);
  const double sign = scale == 0 ? 0 : std::copysign(1.0, scale);
  for (int64_t head = kv_head * sequence.group; head < (kv_head + 1) * sequence.group; ++head) {
    for (int64_t i = 0; i < sequence.queries; ++i) {
      const int64_t token = sequence.first_query + i;
      const auto [first, count] = keys_seen(sequence, has_usual_descales(kv) ? kv.k.rows() : 0, i);
      ArrayXd scores = kv.k.middleRows(first, count) * sequence.load_query(token, head);
      scores *= sign;
      if (sequence.softcap > 0)
        scores = scores.unaryExpr([](double score) { return std::tanh(score); });
      results.set(token, head,
                  non_finite_part(scores, kv.v.middleRows(first, count),
                                  sink_of(sequence, head).has_value()));
    }
  }
}

}  // namespace

void attend(const AttentionSequence& sequence, AttentionResults& results) {
  if (sequence.queries == 0 || !has_usual_sinks(sequence)) return;
  bool is_specified = true;
  for (int64_t kv_head = 0; kv_head < sequence.kv_heads && is_specified; ++kv_head)
    is_specified = attend_with(sequence, kv_head, results);
  for (int64_t kv_head = 0; kv_head < sequence.kv_heads && !is_specified; ++kv_head)
    require_non_finite_results(sequence, kv_head, results);
}

}  // namespace kvassay::reference
