// What the harness needs to know of a paged attention call, apart from how to make one.
#include "ops/attention/attention_paged.h"

#include <algorithm>

#include "harness/generation/tensors.h"
#include "ops/common/index_lists.h"

namespace kvassay::ops {

ByName<TensorData> AttentionPagedOp::results(const Case& call) {
  const bool has_both = call.has(queries_name(call)) && call.has("v_cache");
  const TensorData none;
  const TensorData& queries = has_both ? call.tensor(queries_name(call)) : none;
  const TensorData& cache = has_both ? call.tensor("v_cache") : none;
  const Integers shape = queries.shape.size() == 3 && cache.shape.size() == 4
                             ? Integers{queries.shape[0], queries.shape[1], cache.shape[3]}
                             : Integers{0, 0, 0};
  ByName<TensorData> tensors{
      {"out", TensorData::without_values(paged_result_dtype(queries.dtype), shape)}};
  if (is_set(call, "return_softmax_lse"))
    tensors["lse"] = TensorData::without_values(DType::kFloat32, {shape[1], shape[0]});
  return tensors;
}

PoolRows AttentionPagedOp::pool_rows(const Case& call, const std::string& pool) {
  const TensorData& lengths = call.tensor("cache_seqlens");
  if (!call.has("page_table")) return {.leading = row_count_of(lengths)};
  const Integers& shape = call.tensor(pool).shape;
  if (shape.size() < 2 || shape[1] < 1 || lengths.shape.empty()) return {};
  PoolRows rows;
  for (int64_t held = 0; held < lengths.count(); ++held) {
    const int64_t request = lengths.coordinates(held)[0];
    const Integers length = row_cells(lengths, request, 0, 1);
    if (length.empty() || length[0] < 1) continue;
    const Integers pages =
        row_cells(call.tensor("page_table"), request, 0, (length[0] - 1) / shape[1] + 1);
    rows.listed.insert(rows.listed.end(), pages.begin(), pages.end());
  }
  return rows;
}

Work AttentionPagedOp::work(const Case& call) {
  const Integers lengths = call.tensor("cache_seqlens").integers();
  const TensorData& queries = call.tensor(queries_name(call));
  const TensorData& cache = call.tensor("v_cache");
  const auto window = [&](const char* name) {
    return call.has(name) && call.integer(name) >= 0 ? std::min(call.integer(name), kInt32Max)
                                                     : kInt32Max;
  };
  const int64_t left = window("window_left");
  const int64_t right = is_set(call, "causal") ? 0 : window("window_right");
  int64_t keys = 0;
  int64_t pairs = 0;
  for (int64_t request = 0; request < std::ssize(lengths); ++request) {
    const int64_t length = lengths[request];
    const int64_t count = call.has("cu_seqlens_q") ? call.tensor("cu_seqlens_q").get(request + 1) -
                                                         call.tensor("cu_seqlens_q").get(request)
                                                   : queries.length() / std::ssize(lengths);
    keys += count == 0 ? 0 : std::min(length, left + count);
    for (int64_t position = length - count; position < length; ++position)
      pairs += length_between(position - left, std::min(position + right + 1, length));
  }
  const int64_t key_size = is_set(call, "only_qv") ? 0 : queries.shape[2];
  const int64_t value_size = cache.shape[3];
  const int64_t depth = key_size + (call.has("qv") ? value_size : 0);
  const int64_t row_bytes = depth * element_bytes(queries.dtype) +
                            value_size * element_bytes(paged_result_dtype(queries.dtype));
  return {
      .device_bytes = queries.shape[0] * queries.shape[1] * row_bytes +
                      keys * cache.shape[2] * (key_size + value_size) * element_bytes(cache.dtype),
      .flops = 2 * pairs * queries.shape[1] * (depth + value_size)};
}

NamedSizes AttentionPagedOp::hidden_sizes(const Case& call) {
  if (call.has("cu_seqlens_q")) return queries_per_request(call);
  if (!call.has(queries_name(call)) || !call.has("cache_seqlens")) return {};
  const int64_t requests = row_count_of(call.tensor("cache_seqlens"));
  if (requests == 0) return {};
  return {{kQueriesPerRequest, row_count_of(call.tensor(queries_name(call))) / requests}};
}

std::vector<Dimension> AttentionPagedOp::dimensions(const Case& call) {
  Dimension requests{.axes = {{"cache_seqlens"},
                              {"page_table"},
                              {"cu_seqlens_q"},
                              {"q_descale"},
                              {"k_descale"},
                              {"v_descale"}}};
  const std::vector<Dimension::Axis> tokens{{"q"}, {"qv"}, {"out"}, {"lse", 1}};
  // With one query per request, a request and its token must be cut together.
  const bool has_one_each =
      !call.has("cu_seqlens_q") && call.has(queries_name(call)) &&
      row_count_of(call.tensor(queries_name(call))) == row_count_of(call.tensor("cache_seqlens"));
  if (has_one_each) requests.axes.insert(requests.axes.end(), tokens.begin(), tokens.end());
  return {
      requests,
      {.axes = tokens, .places = {"cu_seqlens_q"}},
      {.axes = {{"page_table", 1}}},
      {.axes = {{"k_cache"}, {"v_cache"}}, .places = {"page_table"}},
      {.axes = {{"k_cache", 1}, {"v_cache", 1}}, .places = {"cache_seqlens"}},
      {.axes =
           {{"k_cache", 2}, {"v_cache", 2}, {"q_descale", 1}, {"k_descale", 1}, {"v_descale", 1}}},
      {.axes = {{"q", 1}, {"qv", 1}, {"out", 1}, {"lse"}, {"sinks"}}},
      {.axes = {{"q", 2}, {"k_cache", 3}}},
      {.axes = {{"qv", 2}, {"v_cache", 3}, {"out", 2}}}};
}

}  // namespace kvassay::ops
