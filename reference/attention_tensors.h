// Reads the [tokens, heads, size] tensors of the attention ops, and writes their results.
#pragma once

#include <Eigen/Core>
#include <optional>
#include <vector>

#include "core/tensor.h"
#include "reference/softmax.h"

namespace kvassay::reference {

// One head's rows for `count` tokens from `first` on.
Eigen::MatrixXd load_head(const Tensor& tensor, int64_t head, int64_t first, int64_t count);

// Every result starts unspecified.
class AttentionResults {
 public:
  AttentionResults(const Tensor& out, const std::optional<Tensor>& lse);

  void set(int64_t token, int64_t head, const Average& average);
  // Rounds each into its tensor.
  Outcome finish();

 private:
  Tensor out_;
  std::optional<Tensor> lse_;
  std::vector<Estimate> outs_;
  std::vector<Estimate> lses_;
  std::vector<bool> is_set_;  // In the order of `lses_`. A row of no request is left as it was.
};

}  // namespace kvassay::reference
