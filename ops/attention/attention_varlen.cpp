#include "ops/attention/attention_varlen.h"

#include <algorithm>
#include <cmath>

#include "harness/generation/reals.h"
#include "harness/generation/tensors.h"
#include "harness/generation/views.h"
#include "ops/attention/attention_draws.h"
#include "ops/common/specs.h"

namespace kvassay::ops {
namespace {

// Makes one or all elements of a token at the edge of a sequence non-finite. That must show in the
// sequence's result, and not in its neighbours'.
void poison_a_token(Case& call, const Integers& query_bounds, const Integers& key_bounds,
                    Draw& draw) {
  const auto name = draw.pick<std::string_view>({"q", "k", "v", "v"});
  const Integers& bounds = name == "q" ? query_bounds : key_bounds;
  const int64_t token = bounds[draw.between(1, std::ssize(bounds) - 1)] - draw.below(2);
  TensorData& tensor = call.tensor(name);
  if (token < 0 || token >= tensor.length()) return;
  const double value = draw_non_finite(draw);
  const int64_t count = draw.one_in(2) ? 1 : tensor.row_count();
  const int64_t first = token * tensor.row_count() + draw.below(tensor.row_count() - count + 1);
  for (int64_t i = first; i < first + count; ++i) store_real(tensor.dtype, tensor.at(i), value);
}

void set_boundaries(Case& call, const std::string& name, const Integers& bounds, bool has_copy,
                    Draw& draw) {
  call.set(name, with_distinct_strides(
                     TensorData::list(draw.dtype({DType::kInt32, DType::kInt64}), bounds), draw));
  if (has_copy) call.set(name + "_host", bounds);
}

// Prepends a sequence that has `keys` keys and no queries, so that no kernel may read those keys.
void prepend_unused_keys(Case& call, int64_t keys) {
  for (const auto& [name, shift] :
       {std::pair<std::string, int64_t>{"cu_seqlens_q", 0}, {"cu_seqlens_k", keys}}) {
    Integers bounds{0};
    for (const int64_t bound : call.tensor(name).integers()) bounds.push_back(bound + shift);
    call.set(name, int64s(bounds));
    if (call.has(name + "_host")) call.set(name + "_host", bounds);
  }
  for (const char* name : {"k", "v"}) {
    call.tensor(name).strides.reset();
    shift_rows(call.tensor(name), keys);
  }
  call.set("allow_empty", true);
}

}  // namespace

ByName<TensorData> AttentionVarlenOp::results(const Case& call) {
  const TensorData& q = call.tensor("q");
  const TensorData& v = call.tensor("v");
  const Integers shape = q.shape.size() == 3 && v.shape.size() == 3
                             ? Integers{q.shape[0], q.shape[1], v.shape[2]}
                             : Integers{0, 0, 0};
  ByName<TensorData> tensors{{"out", TensorData::without_values(q.dtype, shape)}};
  if (call.has("return_softmax_lse") && call.flag("return_softmax_lse")) {
    tensors["lse"] = TensorData::without_values(DType::kFloat32, {shape[1], shape[0]});
  }
  return tensors;
}

Spec AttentionVarlenOp::spec() {
  Spec spec = read_spec(R"({
    "name": "attention_varlen",
    "args": [
      {"name": "q", "is": "In", "shape": "queries heads head_dim",
       "dtypes": ["bfloat16", "float16", "float32"]},
      {"name": "k", "is": "In", "shape": "keys kv_heads head_dim", "like": "q"},
      {"name": "v", "is": "In", "shape": "keys kv_heads value_dim", "like": "q"},
      {"name": "cu_seqlens_q", "is": "Offsets", "shape": "batch", "dtypes": ["int32", "int64"],
       "total": "queries"},
      {"name": "cu_seqlens_k", "is": "Offsets", "shape": "batch", "dtypes": ["int32", "int64"],
       "total": "keys"},
      {"name": "out", "is": "Out", "shape": "queries heads value_dim", "like": "q"}],
    "sizes": {"heads": "kv_heads * group", "head_dim": "value_dim + rope",
              "rope": [0, 0, 0, 64]},
    "constraints": ["batch <= queries", "batch <= keys", "head_dim <= 576"]})");
  spec.work.emplace("queries * keys // batch * heads * (head_dim + value_dim + 100) // 25");
  return with_limit_on_queries(std::move(spec));
}

void AttentionVarlenOp::complete(Case& call, Draw& draw) {
  const bool has_copies = draw.one_in(2);
  for (const std::string name : {"cu_seqlens_q", "cu_seqlens_k"}) {
    // No sequence is left empty, since a kernel need not support empty ones.
    TensorData& bounds = call.tensor(name);
    const int64_t last = bounds.length() - 1;
    for (int64_t i = 1; i < last; ++i)
      bounds.set(i, std::clamp(bounds.get(i), bounds.get(i - 1) + 1, bounds.get(last) - last + i));
    if (has_copies || draw.scale() != Scale::kVast) call.set(name + "_host", bounds.integers());
  }
  if (draw.one_in(4)) {
    const TensorData& q = call.tensor("q");
    auto [queries, keys] =
        draw_queries_and_keys(q.dtype, q.shape, q.dtype, call.tensor("k").shape, draw);
    call.set("q", std::move(queries));
    call.set("k", std::move(keys));
  }
  draw_ordinary_options(call, draw);
}

void AttentionVarlenOp::generate(Case& call, Draw& draw) {
  const DType dtype = draw_float_dtype(draw);
  const bool is_packed = !draw.one_in(4) && dtype != DType::kFloat32;
  const bool is_long_decode = draw.one_in(draw.at_scale({0, 0, 8, 8, 8}));
  const HeadSizes wanted = is_packed ? draw_packed_sizes(draw) : draw_sizes(draw);
  const HeadSizes sizes =
      within_bounds(is_long_decode ? with_small_heads(wanted, draw) : wanted, draw);
  SequenceLengths lengths =
      is_long_decode ? draw_long_decodes(sizes, draw) : draw_lengths(sizes, draw);
  const bool allow_empty = draw.one_in(3);
  for (size_t i = 0; i < lengths.keys.size() && !allow_empty; ++i) {
    if (lengths.queries[i] + lengths.keys[i] == 0) continue;
    for (int64_t* length : {&lengths.queries[i], &lengths.keys[i]})
      *length = std::max<int64_t>(*length, 1);
  }
  for (size_t i = 0; i < lengths.keys.size(); ++i) {
    lengths.queries[i] = draw.size(kQueriesPerRequest, lengths.queries[i]);
    if (lengths.queries[i] > 0 && !allow_empty)
      lengths.keys[i] = std::max<int64_t>(lengths.keys[i], 1);
  }
  draw.fit_sum("queries", lengths.queries);
  draw.fit_sum("keys", lengths.keys);
  const Integers query_bounds = running_sum(lengths.queries);
  const Integers key_bounds = running_sum(lengths.keys);

  auto [q, k] = draw_queries_and_keys(
      dtype, {query_bounds.back(), sizes.kv_heads * sizes.group, sizes.head_size}, dtype,
      {key_bounds.back(), sizes.kv_heads, sizes.head_size}, draw);
  if (draw.one_in(24)) sink_some_keys(q, k, draw);
  call.set("q", std::move(q));
  call.set("k", std::move(k));
  call.set("v", draw_values(dtype, {key_bounds.back(), sizes.kv_heads, sizes.value_size}, draw));
  if (draw.one_in(6) && lengths.keys.size() > 1)
    poison_a_token(call, query_bounds, key_bounds, draw);

  const int64_t copies = draw.pick({0, 0, 3, 3, 3, 1, 2});
  set_boundaries(call, "cu_seqlens_q", query_bounds, (copies & 1) != 0, draw);
  set_boundaries(call, "cu_seqlens_k", key_bounds, (copies & 2) != 0, draw);
  draw_shared_options(call, draw);
  call.set("allow_empty", allow_empty);

  if (is_packed && !draw.one_in(8)) return pack_heads(call, {"q", "k", "v", "out"}, draw);
  for (const char* name : {"q", "k", "v"})
    call.set(name, with_any_strides(std::move(call.tensor(name)), draw));
  if (draw.one_in(2)) add_strided_results(call, draw);
}

// The only bad data is a boundary that differs from its host copy.
void AttentionVarlenOp::corrupt_indices(Case& call, Draw& draw) {
  if (!draw.one_in(3)) return;  // Leave most calls valid, since bad data has no result to check.
  const std::string name = draw.one_in(2) ? "cu_seqlens_q" : "cu_seqlens_k";
  TensorData& bounds = call.tensor(name);
  const int64_t total = bounds.get(bounds.length() - 1);
  call.set(name + "_host", bounds.integers());
  if (draw.one_in(3)) return bounds.set(draw.below(bounds.length()), draw.between(0, total));
  corrupt_values(bounds, bounds.length(), total + 1, draw);
}

void AttentionVarlenOp::add_far_offsets(Case& call, int64_t address_space, Draw& draw) {
  const TensorData& k = call.tensor("k");
  const TensorData& v = call.tensor("v");
  const auto is_true_copy = [&](const std::string& name) {
    return !call.has(name + "_host") ||
           call.args.at(name + "_host") == Argument(call.tensor(name).integers());
  };
  if (draw.one_in(3) && is_true_copy("cu_seqlens_q") && is_true_copy("cu_seqlens_k")) {
    const int64_t token_bytes = (k.row_count() + v.row_count()) * element_bytes(k.dtype);
    return prepend_unused_keys(
        call, draw_shift(std::max(k.row_count(), v.row_count()), token_bytes, address_space, draw));
  }
  add_results(call);
  stretch(call, {"q", "k", "v", "out", "lse", "cu_seqlens_q", "cu_seqlens_k"}, address_space, draw);
}

void AttentionVarlenOp::make_giant(Case& call, Draw& draw) {
  Integers sizes = draw_giant_shape(3, draw);
  if (draw.one_in(4))
    sizes = {draw_giant_shape(1, draw)[0] * 4, 1, 1};  // Even the number of tiles passes 2^31.

  const int64_t queries = sizes[0];
  const int64_t kv_heads = sizes[1];
  const int64_t heads = kv_heads * sizes[2];
  for (const char* name : {"q", "out"})
    call.set(name, TensorData::sparse_zeros(DType::kFloat16, {queries, heads, 1}));
  for (const char* name : {"k", "v"})
    call.set(name, TensorData::sparse_zeros(DType::kFloat16, {2, kv_heads, 1}));
  call.set("cu_seqlens_q",
           int64s({0, queries - draw.extent(std::min<int64_t>(queries, 40)), queries}));
  call.set("cu_seqlens_k", int64s({0, 1, 2}));
  call.set("causal", draw.one_in(3));
  call.set("allow_empty", true);
}

// By the usual convention, causal attention counts half of the query-key pairs of a square.
Work AttentionVarlenOp::work(const Case& call) {
  const Integers queries = call.tensor("cu_seqlens_q").integers();
  const Integers keys = call.tensor("cu_seqlens_k").integers();
  const bool is_causal = call.has("causal") && call.flag("causal");
  int64_t doubled_pairs = 0;
  for (size_t i = 1; i < queries.size(); ++i) {
    const int64_t columns = keys[i] - keys[i - 1];
    const int64_t rows = queries[i] - queries[i - 1];
    const int64_t seeing = std::min(rows, columns);
    doubled_pairs += is_causal ? seeing * (2 * columns - seeing) : 2 * rows * columns;
  }
  const TensorData& q = call.tensor("q");
  const int64_t sizes = q.shape[2] + call.tensor("v").shape[2];
  const int64_t heads = q.shape[0] * q.shape[1] + keys.back() * call.tensor("k").shape[1];
  return {.device_bytes = heads * sizes * element_bytes(q.dtype),
          .flops = doubled_pairs * q.shape[1] * sizes};
}

std::vector<Dimension> AttentionVarlenOp::dimensions(const Case& /*call*/) {
  // A sequence can lose its queries, or its keys, only once it has merged with a neighbour.
  return {
      {.axes = {{"q"}, {"out"}, {"lse", 1}}, .places = {"cu_seqlens_q", "cu_seqlens_q_host"}},
      {.axes = {{"k"}, {"v"}}, .places = {"cu_seqlens_k", "cu_seqlens_k_host"}},
      {.axes = {{"cu_seqlens_q"}, {"cu_seqlens_k"}, {"cu_seqlens_q_host"}, {"cu_seqlens_k_host"}}},
      {.axes = {{"k", 1}, {"v", 1}}},
      {.axes = {{"q", 1}, {"out", 1}, {"lse"}}},
      {.axes = {{"q", 2}, {"k", 2}}},
      {.axes = {{"v", 2}, {"out", 2}}}};
}

}  // namespace kvassay::ops
