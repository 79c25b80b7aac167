#include "core/arithmetic.h"
#include "core/ops/attention_paged.h"
#include "optimized/attention/attention_problem.cuh"

namespace kvassay {
namespace {

double scale_of(std::optional<double> given, int64_t depth) {
  return given.value_or(1 / std::sqrt(static_cast<double>(depth)));
}

template <class T>
RequestTable<T> request_table(const std::optional<Tensor>& tensor) {
  if (!tensor) return {};
  return {tensor->as<const T>(), tensor->strides[0], tensor->strides[1]};
}

// Heads of no elements, which a kernel may treat like `like` without reading anything.
Heads no_heads(const Heads& like) {
  return {.data = like.data, .dim_stride = 1, .dtype = like.dtype};
}

// A window that is as long as any request can be hides nothing.
int64_t window_of(int64_t keys, int64_t longest) {
  return keys < 0 || keys >= longest ? AttentionProblem::kNoWindow : keys;
}

}  // namespace

AttentionProblem AttentionProblem::of(const AttentionVarlenArgs& args) {
  return {.q = Heads::of(args.q),
          .k = Heads::of(args.k),
          .v = Heads::of(args.v),
          .out = Heads::of(args.out),
          .lse = args.lse ? LogSums::of(*args.lse) : LogSums{},
          .query_bounds = IntegerList::of(*args.cu_seqlens_q),
          .key_bounds = IntegerList::of(*args.cu_seqlens_k),
          .batch = args.cu_seqlens_q->shape[0] - 1,
          .query_count = args.q.shape[0],
          .key_count = args.k.shape[0],
          .most_keys = args.k.shape[0],
          .kv_heads = args.k.shape[1],
          .group = args.q.shape[1] / args.k.shape[1],
          .scale = scale_of(args.softmax_scale, args.q.shape[2]),
          .causal = args.causal,
          .status = data_or_null<int32_t>(args.status),
          .is_invariant = args.invariant};
}

AttentionProblem AttentionProblem::of(const AttentionPagedArgs& args) {
  const Tensor& queries = *queries_of(args);
  const Tensor& cache = *args.v_cache;
  const int64_t batch = args.cache_seqlens.shape[0];
  const int64_t most_keys = most_request_keys(args);
  const int64_t right = args.causal ? 0 : window_of(args.window_right, queries.shape[0]);
  const Heads values = Heads::of(cache);
  AttentionProblem problem{
      .q = args.only_qv ? no_heads(Heads::of(queries)) : Heads::of(*args.q),
      .k = args.only_qv ? no_heads(values) : Heads::of(*args.k_cache),
      .v = values,
      .out = Heads::of(args.out),
      .lse = args.lse ? LogSums::of(*args.lse) : LogSums{},
      .query_bounds = args.cu_seqlens_q ? IntegerList::of(*args.cu_seqlens_q) : IntegerList{},
      .batch = batch,
      .query_count = queries.shape[0],
      .key_count = saturating_multiply(batch, most_keys),
      .most_keys = most_keys,
      .kv_heads = cache.shape[2],
      .group = queries.shape[1] / cache.shape[2],
      .scale = scale_of(args.softmax_scale, product_depth(args)),
      .causal = right != kNoWindow,
      .status = data_or_null<int32_t>(args.status),
      .paging = {.lengths = Strided<int32_t>::of(args.cache_seqlens),
                 .table = request_table<int32_t>(args.page_table),
                 .page_size = std::min(cache.shape[1], kInt32Max),
                 .pages = cache.shape[0],
                 .queries_each = queries.shape[0] / batch},
      .window_left = window_of(args.window_left, most_keys),
      .window_right = std::max<int64_t>(right, 0),
      .softcap = args.softcap.value_or(0),
      .qv = args.qv ? Heads::of(*args.qv) : no_heads(Heads::of(queries)),
      .q_descale = request_table<float>(args.q_descale),
      .k_descale = request_table<float>(args.k_descale),
      .v_descale = request_table<float>(args.v_descale),
      .is_invariant = args.invariant};
  if (args.sinks) {
    problem.sinks = {.data = args.sinks->data,
                     .head_stride = args.sinks->strides[0],
                     .dtype = args.sinks->dtype};
  }
  return problem;
}

}  // namespace kvassay
