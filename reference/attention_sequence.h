// The attention of one sequence, packed or paged, with the bounds of docs/float-bounds.md.
#pragma once

#include <Eigen/Core>
#include <functional>
#include <optional>
#include <vector>

#include "reference/attention_tensors.h"

namespace kvassay::reference {

// One head's keys and values, in a row for each key.
struct KvHead {
  Eigen::MatrixXd k;
  Eigen::MatrixXd v;
  std::optional<double> q_descale = std::nullopt;
  std::optional<double> k_descale = std::nullopt;
  std::optional<double> v_descale = std::nullopt;
};

// The last query stands at the position of the last key.
struct AttentionSequence {
  int64_t first_query;
  int64_t queries;
  int64_t kv_heads;
  int64_t group;
  DType dtype;  // Of the result.
  double scale;
  std::function<Eigen::VectorXd(int64_t token, int64_t head)> load_query;
  std::function<KvHead(int64_t kv_head)> load_kv_head;
  int64_t window_left = -1;  // -1 is no limit.
  int64_t window_right = -1;
  double softcap = 0;
  std::vector<double> sinks = {};  // For each head, if the call has them.
  // With 8-bit keys and values, a kernel may hold its queries and weights in float16.
  bool may_use_float16 = false;
};

// Sets the sequence's results, as far as its inputs specify them.
void attend(const AttentionSequence& sequence, AttentionResults& results);

}  // namespace kvassay::reference
