// Which rows of its tensors attention uses, and what memory the reference takes for them.
#include "core/arithmetic.h"
#include "ops/attention/attention_varlen.h"
#include "ops/common/index_lists.h"

namespace kvassay::ops {
namespace {

// The keys of a sequence without queries are never read.
int64_t count_attended_keys(const Case& call) {
  const Integers queries = boundaries_in(call, "cu_seqlens_q");
  const Integers keys = boundaries_in(call, "cu_seqlens_k");
  if (keys.empty() || keys.size() != queries.size()) return kInt64Max;
  int64_t count = 0;
  for (size_t i = 1; i < keys.size(); ++i) {
    if (queries[i] != queries[i - 1])
      count = saturating_add(count, length_between(keys[i - 1], keys[i]));
  }
  return count;
}

}  // namespace

int64_t AttentionVarlenOp::most_rows_used(const Case& call, std::string_view tensor) {
  return tensor == "k" || tensor == "v" ? count_attended_keys(call) : kInt64Max;
}

// For each key, the reference's softmax keeps a score, a weight and the errors of both.
int64_t AttentionVarlenOp::reference_bytes_per_row(std::string_view tensor) {
  return tensor == "k" ? 16 * sizeof(double) : 0;
}

}  // namespace kvassay::ops
