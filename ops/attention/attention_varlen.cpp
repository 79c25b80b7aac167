#include "ops/attention/attention_varlen.h"

#include <algorithm>
#include <cmath>

#include "harness/generation/reals.h"
#include "harness/generation/tensors.h"
#include "harness/generation/views.h"

namespace kvassay::ops {
namespace {

struct Sizes {
  int64_t kv_heads;
  int64_t group;
  int64_t head_size;
  int64_t value_size;
};

struct Lengths {
  Integers queries;
  Integers keys;
};

int64_t draw_head_size(Draw& draw) {
  const int64_t most = draw.at_scale({5, 72, 260, kMaxHeadSize, kMaxHeadSize});
  const int64_t usual = draw.pick({8, 16, 32, 64, 72, 80, 96, 128, 192, 256, 512, 576});
  const int64_t small = draw.between(1, 9);
  return std::min(draw.pick({usual, small, small, 1 + draw.extent(most - 1)}), most);
}

Sizes draw_sizes(Draw& draw) {
  const bool is_tiny = draw.scale() == Scale::kTiny;
  Sizes sizes{.kv_heads = draw.pick({1, 1, 2, 3}),
              .group = draw.pick({1, 1, 1, 2, 3, 4, is_tiny ? 2 : draw.pick({7, 8, 33})}),
              .head_size = draw_head_size(draw),
              .value_size = draw_head_size(draw)};
  if (!draw.one_in(3)) sizes.value_size = sizes.head_size;
  return sizes;
}

// Those that tensor cores take. Their tiles are large, so small calls get more than one size too.
Sizes draw_packed_sizes(Draw& draw) {
  const auto draw_size = [&] {
    const int64_t most = draw.at_scale({16, 136, 264, kMaxHeadSize, kMaxHeadSize});
    return std::min(draw.pick({8, 8, 16, 64, 128, 256, 8 + 8 * draw.extent(most / 8 - 1)}), most);
  };
  Sizes sizes = draw_sizes(draw);
  sizes.head_size = draw_size();
  sizes.value_size = draw.one_in(3) ? draw_size() : sizes.head_size;
  if (draw.one_in(draw.at_scale({0, 0, 30, 10, 10})))
    sizes.group = draw.pick({5, 6, 12, 16, 48, 64, 67, 128});
  return sizes;
}

Sizes within_bounds(const Sizes& wanted, Draw& draw) {
  Sizes sizes{.kv_heads = std::max<int64_t>(draw.size("kv_heads", wanted.kv_heads), 1),
              .head_size = draw.size("head_dim", wanted.head_size)};
  sizes.group =
      std::max<int64_t>(draw.size("heads", sizes.kv_heads * wanted.group) / sizes.kv_heads, 1);
  sizes.value_size = draw.size(
      "value_dim", wanted.value_size == wanted.head_size ? sizes.head_size : wanted.value_size);
  return sizes;
}

// What overflows a 16-bit count, or a grid's second dimension.
Lengths draw_extreme_lengths(Draw& draw) {
  const int64_t length = draw.pick({32'768, 65'536}) + draw.between(1, 100);
  const int64_t few = draw.between(1, 3);
  const int64_t style = draw.below(3);
  if (style == 0) return {{few, 1}, {length, few}};
  if (style == 1) return {{length, 1}, {few, 1}};
  Integers lengths(65'536 + few, draw.scale() == Scale::kVast ? 1 : 0);
  lengths.front() = lengths.back() = few;
  return {lengths, lengths};
}

// The work grows with queries times keys, so either side may be long if the other is short.
Lengths draw_lengths(const Sizes& sizes, Draw& draw) {
  const int64_t work = draw.at_scale({200, 40'000, 250'000, 1'500'000, 200'000'000});
  const int64_t pair_work =
      sizes.kv_heads * sizes.group * (sizes.head_size + sizes.value_size + 16);
  const int64_t pairs = std::max<int64_t>(work / pair_work, 4);
  const int64_t most = std::min(pairs, draw.at_scale({4, 140, 300, 1100, 8000}));
  const int64_t count = 1 + draw.extent({2, 3, 9, 40, 600});
  if (draw.one_in(3)) {
    const Integers both =
        draw.lengths(count, std::min(most, static_cast<int64_t>(std::sqrt(pairs * count))));
    return {both, both};
  }
  Lengths lengths{.keys = draw.lengths(count, most)};
  lengths.queries = draw.lengths(
      count, std::min(most / sizes.group + 1, pairs / (largest(lengths.keys) + 4) + 1));
  return lengths;
}

// Scores that are ordinary, sharp, near 1e11, all below -5e4, rising from key to key, or all equal.
void set_queries_and_keys(Case& call, DType dtype, const Integers& q_shape, const Integers& k_shape,
                          Draw& draw) {
  struct Style {
    double query_mean;
    double key_mean;
    double deviation;
    double key_slope = 0;
  };
  const double root = std::pow(static_cast<double>(q_shape[2]), 0.25);
  auto style = draw.pick<Style>({{0, 0, 1},
                                 {0, 0, 1},
                                 {0, 0, 1},
                                 {0, 0, 1},
                                 {0, 0, 1},
                                 {0, 0, 3},
                                 {0, 0, 30},
                                 {0, 0, 3e5},
                                 {3e5 / root, 3e5 / root, 1e3},
                                 {256 / root, -256 / root, 0.02},
                                 {1 / root, 0, 0.3, 0.2 / root},
                                 {1 / root, 0, 0.3, -0.2 / root},
                                 {0, 1, 0},
                                 {0, 0, draw.pick<double>({1e-20, 1e17, 1e19})}});
  // Among so many keys, the loss of the last ones shows only if they weigh the most.
  if (draw.one_in(2) && k_shape[0] > 32'768) style = {1 / root, 0, 0.01, 0.2 / root};
  Draw bulk = draw.fork();
  call.set("q", real_tensor(dtype, q_shape, [&](int64_t) {
             return style.query_mean + style.deviation * about_normal(bulk);
           }));
  call.set("k", real_tensor(dtype, k_shape, [&](int64_t i) {
             const int64_t key = i / (k_shape[1] * k_shape[2]);
             return style.key_mean + style.key_slope * static_cast<double>(key) +
                    style.deviation * about_normal(bulk);
           }));
}

// Makes all or one of the elements of a token at the edge of a sequence non-finite. That sequence
// must show it, and its neighbours must not.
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

// Puts a sequence of no queries and `keys` keys in front, which nothing may read.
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

void AttentionVarlenOp::generate(Case& call, Draw& draw) {
  const DType dtype = draw_float_dtype(draw);
  const bool is_packed = !draw.one_in(4) && dtype != DType::kFloat32;
  const bool is_extreme = draw.one_in(draw.at_scale({0, 0, 0, 40, 3}));
  const Sizes sizes =
      within_bounds(is_extreme  ? Sizes{1, draw.between(1, 2), is_packed ? 8 : draw.pick({1, 4}),
                                       is_packed ? 8 : draw.pick({1, 4})}
                     : is_packed ? draw_packed_sizes(draw)
                                : draw_sizes(draw),
                    draw);
  Lengths lengths = is_extreme ? draw_extreme_lengths(draw) : draw_lengths(sizes, draw);
  const bool allow_empty = draw.one_in(3);
  for (size_t i = 0; i < lengths.keys.size() && !allow_empty; ++i) {
    if (lengths.queries[i] + lengths.keys[i] == 0) continue;
    for (int64_t* length : {&lengths.queries[i], &lengths.keys[i]})
      *length = std::max<int64_t>(*length, 1);
  }
  draw.fit_sum("queries", lengths.queries);
  draw.fit_sum("keys", lengths.keys);
  const Integers query_bounds = running_sum(lengths.queries);
  const Integers key_bounds = running_sum(lengths.keys);

  set_queries_and_keys(call, dtype,
                       {query_bounds.back(), sizes.kv_heads * sizes.group, sizes.head_size},
                       {key_bounds.back(), sizes.kv_heads, sizes.head_size}, draw);
  call.set("v", draw_values(dtype, {key_bounds.back(), sizes.kv_heads, sizes.value_size}, draw));
  if (draw.one_in(6) && lengths.keys.size() > 1)
    poison_a_token(call, query_bounds, key_bounds, draw);

  const int64_t copies = draw.pick({0, 0, 3, 3, 3, 1, 2});
  set_boundaries(call, "cu_seqlens_q", query_bounds, (copies & 1) != 0, draw);
  set_boundaries(call, "cu_seqlens_k", key_bounds, (copies & 2) != 0, draw);
  const auto scale =
      draw.pick<double>({0, -0.0, 1, -0.5, 0.01, 0.3, 1e-30, 1e-60, 1e4, 1e60, 0x1p-60, 0x1p60});
  if (draw.one_in(4)) call.set("softmax_scale", scale);
  call.set("causal", draw.one_in(2));
  call.set("allow_empty", allow_empty);
  call.set("return_softmax_lse", !draw.one_in(4));

  if (is_packed && !draw.one_in(8)) return pack_heads(call, {"q", "k", "v", "out"}, draw);
  for (const char* name : {"q", "k", "v"})
    call.set(name, with_any_strides(std::move(call.tensor(name)), draw));
  if (draw.one_in(2)) add_strided_results(call, draw);
}

// The only bad data is a boundary that differs from its host copy.
void AttentionVarlenOp::corrupt_indices(Case& call, Draw& draw) {
  if (!draw.one_in(3)) return;  // Such a call has no result to check.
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
    sizes = {draw_giant_shape(1, draw)[0] * 4, 1, 1};  // Even the tiles pass 2^31.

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

// A causal square counts as half, as is usual.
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
