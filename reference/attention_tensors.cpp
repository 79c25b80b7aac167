#include "reference/attention_tensors.h"

#include <algorithm>
#include <cstddef>

#include "core/real.h"
#include "reference/views.h"

namespace kvassay::reference {
namespace {

std::byte* element(const Tensor& tensor, int64_t token, int64_t head, int64_t dim) {
  eigen_assert(within(token, tensor.shape[0]) && within(head, tensor.shape[1]));
  const int64_t index =
      token * tensor.strides[0] + head * tensor.strides[1] + dim * tensor.strides[2];
  return tensor.as<std::byte>() + index * element_bytes(tensor.dtype);
}

}  // namespace

Eigen::MatrixXd load_head(const Tensor& tensor, int64_t head, int64_t first, int64_t count) {
  Eigen::MatrixXd rows(count, tensor.shape[2]);
  for (int64_t row = 0; row < rows.rows(); ++row) {
    for (int64_t dim = 0; dim < rows.cols(); ++dim) {
      rows(row, dim) = load_real(tensor.dtype, element(tensor, first + row, head, dim));
    }
  }
  return rows;
}

AttentionResults::AttentionResults(const Tensor& out, const std::optional<Tensor>& lse)
    : out_(out),
      lse_(lse),
      outs_(out.element_count()),
      lses_(out.shape[0] * out.shape[1]),
      is_set_(lses_.size()) {}

void AttentionResults::set(int64_t token, int64_t head, const Average& average) {
  std::ranges::copy(average.out, outs_.begin() + (token * out_.shape[1] + head) * out_.shape[2]);
  lses_.at(head * out_.shape[0] + token) = average.lse;
  is_set_[head * out_.shape[0] + token] = true;
}

Outcome AttentionResults::finish() {
  for (int64_t token = 0; token < out_.shape[0] && !lses_.empty(); ++token) {
    for (int64_t head = 0; head < out_.shape[1]; ++head) {
      if (!is_set_[head * out_.shape[0] + token]) continue;
      auto next = outs_.begin() + (token * out_.shape[1] + head) * out_.shape[2];
      for (int64_t dim = 0; dim < out_.shape[2]; ++dim) {
        store_real(out_.dtype, element(out_, token, head, dim), next++->exact);
      }
      if (lse_)
        matrix<float> (*lse_)(head, token) =
            static_cast<float>(lses_[head * out_.shape[0] + token].exact);
    }
  }
  Outcome outcome;
  outcome.estimates["out"] = std::move(outs_);
  if (lse_) outcome.estimates["lse"] = std::move(lses_);
  return outcome;
}

}  // namespace kvassay::reference
