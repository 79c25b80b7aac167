#include "core/ops/attention_varlen.h"

#include <cmath>

#include "reference/attention_sequence.h"
#include "reference/reference.h"

namespace kvassay::reference {
namespace {

AttentionSequence sequence_of(const AttentionVarlenArgs& args, int64_t first_query, int64_t queries,
                              int64_t first_key, int64_t keys) {
  const auto load_query = [&args](int64_t token, int64_t head) -> Eigen::VectorXd {
    return load_head(args.q, head, token, 1).transpose();
  };
  const auto load_kv_head = [&args, first_key, keys](int64_t kv_head) {
    return KvHead{load_head(args.k, kv_head, first_key, keys),
                  load_head(args.v, kv_head, first_key, keys)};
  };
  return {.first_query = first_query,
          .queries = queries,
          .kv_heads = args.k.shape[1],
          .group = args.q.shape[1] / args.k.shape[1],
          .dtype = args.q.dtype,
          .scale = args.softmax_scale.value_or(1 / std::sqrt(static_cast<double>(args.q.shape[2]))),
          .load_query = load_query,
          .load_kv_head = load_kv_head,
          .window_right = args.causal ? 0 : -1};
}

}  // namespace

bool has_bad_data(const AttentionVarlenArgs& args) {
  const auto differs = [](const auto& host_copy, const Tensor& bounds) {
    return host_copy && *host_copy != read_host_integers(bounds);
  };
  return differs(args.cu_seqlens_q_host, *args.cu_seqlens_q) ||
         differs(args.cu_seqlens_k_host, *args.cu_seqlens_k);
}

Outcome attention_varlen(const AttentionVarlenArgs& args) {
  read_boundaries_and_check(args, read_host_integers);
  if (has_bad_data(args)) return finish({.bad_data = true, .status_is_open = true}, args.status);
  const std::vector<int64_t> queries = read_host_integers(*args.cu_seqlens_q);
  const std::vector<int64_t> keys = read_host_integers(*args.cu_seqlens_k);

  AttentionResults results(args.out, args.lse);
  for (size_t i = 0; i + 1 < queries.size(); ++i) {
    attend(
        sequence_of(args, queries[i], queries[i + 1] - queries[i], keys[i], keys[i + 1] - keys[i]),
        results);
  }
  return results.finish();
}

}  // namespace kvassay::reference
