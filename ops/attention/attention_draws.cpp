#include "ops/attention/attention_draws.h"

#include <algorithm>
#include <cmath>

#include "core/ops/attention_varlen.h"
#include "harness/generation/reals.h"
#include "harness/generation/tensors.h"
#include "ops/attention/request_sizes.h"

namespace kvassay::ops {
namespace {

int64_t draw_head_size(Draw& draw) {
  const int64_t most = draw.at_scale({5, 72, 260, kMaxHeadSize, kMaxHeadSize});
  const int64_t usual = draw.pick({8, 16, 32, 64, 72, 80, 96, 128, 192, 256, 512, 576});
  const int64_t small = draw.between(1, 9);
  return std::min(draw.pick({usual, small, small, 1 + draw.extent(most - 1)}), most);
}

}  // namespace

HeadSizes draw_sizes(Draw& draw) {
  const bool is_tiny = draw.scale() == Scale::kTiny;
  HeadSizes sizes{.kv_heads = draw.pick({1, 1, 2, 3}),
                  .group = draw.pick({1, 1, 1, 2, 3, 4, is_tiny ? 2 : draw.pick({7, 8, 33})}),
                  .head_size = draw_head_size(draw),
                  .value_size = draw_head_size(draw)};
  if (!draw.one_in(3)) sizes.value_size = sizes.head_size;
  return sizes;
}

// Draws head sizes that the tensor cores support. Their tiles are large, so even small calls get
// more than one size.
HeadSizes draw_packed_sizes(Draw& draw) {
  const auto draw_size = [&] {
    const int64_t most = draw.at_scale({16, 136, 264, kMaxHeadSize, kMaxHeadSize});
    return std::min(draw.pick({8, 8, 16, 64, 128, 256, 8 + 8 * draw.extent(most / 8 - 1)}), most);
  };
  HeadSizes sizes = draw_sizes(draw);
  sizes.head_size = draw_size();
  sizes.value_size = draw.one_in(3) ? draw_size() : sizes.head_size;
  if (draw.one_in(draw.at_scale({0, 0, 30, 10, 10})))
    sizes.group = draw.pick({5, 6, 12, 16, 48, 64, 67, 128});
  return sizes;
}

HeadSizes within_bounds(const HeadSizes& wanted, Draw& draw) {
  HeadSizes sizes{.kv_heads = std::max<int64_t>(draw.size("kv_heads", wanted.kv_heads), 1),
                  .head_size = draw.size("head_dim", wanted.head_size)};
  sizes.group =
      std::max<int64_t>(draw.size("heads", sizes.kv_heads * wanted.group) / sizes.kv_heads, 1);
  sizes.value_size = draw.size(
      "value_dim", wanted.value_size == wanted.head_size ? sizes.head_size : wanted.value_size);
  return sizes;
}

// The work grows with queries times keys, so either side may be long if the other is short.
SequenceLengths draw_lengths(const HeadSizes& sizes, Draw& draw) {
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
  SequenceLengths lengths{.keys = draw.lengths(count, most)};
  lengths.queries = draw.lengths(
      count, std::min(most / sizes.group + 1, pairs / (largest(lengths.keys) + 4) + 1));
  return lengths;
}

HeadSizes with_small_heads(HeadSizes sizes, Draw& draw) {
  for (int64_t* size : {&sizes.head_size, &sizes.value_size})
    *size = std::min(*size, draw.at_scale({16, 16, 32, 128, kMaxHeadSize}));
  return sizes;
}

SequenceLengths draw_long_decodes(const HeadSizes& sizes, Draw& draw) {
  const bool is_cheap = sizes.kv_heads * (sizes.head_size + sizes.value_size) <= 32;
  const int64_t least = is_cheap && draw.one_in(3) ? 4000 : draw.at_scale({0, 0, 200, 500, 4000});
  SequenceLengths lengths;
  for (int64_t left = draw.pick({1, 1, 2, 3}); left > 0; --left) {
    lengths.queries.push_back(1);
    lengths.keys.push_back(least + draw.extent(2 * least));
  }
  return lengths;
}

void sink_some_keys(TensorData& q, TensorData& k, Draw& draw) {
  if (k.count() == 0 || element_bytes(k.dtype) == 1) return;
  const int64_t size = k.shape.back();
  for (int64_t i = 0; i < q.count(); i += size) store_real(q.dtype, q.at(i), 1);
  const int64_t first = draw.pick({0, 0, draw.extent(k.length())});
  const int64_t end = draw.pick({k.length(), k.length(), draw.between(first, k.length())});
  for (int64_t i = first * k.row_count(); i < end * k.row_count(); i += size)
    store_real(k.dtype, k.at(i), -INFINITY);
}

// The scores are one of: ordinary, sharply peaked, near 1e11, all below -5e4, rising from key to
// key, or all equal.
QueriesAndKeys draw_queries_and_keys(DType q_dtype, const Integers& q_shape, DType k_dtype,
                                     const Integers& k_shape, Draw& draw) {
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
  // With so many keys, dropping the last ones changes the result only if they weigh the most.
  if (draw.one_in(2) && k_shape[0] > 32'768) style = {1 / root, 0, 0.01, 0.2 / root};
  Draw bulk = draw.fork();
  TensorData q = real_tensor(q_dtype, q_shape, [&](int64_t) {
    return style.query_mean + style.deviation * about_normal(bulk);
  });
  TensorData k = real_tensor(k_dtype, k_shape, [&](int64_t i) {
    const int64_t key = i / (k_shape[1] * k_shape[2]);
    return style.key_mean + style.key_slope * static_cast<double>(key) +
           style.deviation * about_normal(bulk);
  });
  return {std::move(q), std::move(k)};
}

void draw_shared_options(Case& call, Draw& draw) {
  const auto scale =
      draw.pick<double>({0, -0.0, 1, -0.5, 0.01, 0.3, 1e-30, 1e-60, 1e4, 1e60, 0x1p-60, 0x1p60});
  if (draw.one_in(4)) call.set("softmax_scale", scale);
  call.set("causal", draw.one_in(2));
  call.set("return_softmax_lse", !draw.one_in(4));
  if (draw.one_in(12)) call.set("invariant", true);
}

void draw_ordinary_options(Case& call, Draw& draw) {
  draw_shared_options(call, draw);
  call.erase("softmax_scale");
  if (draw.one_in(2)) call.set("softmax_scale", draw.pick<double>({0.01, 0.05, 0.1147, 0.3}));
}

Spec with_limit_on_queries(Spec spec) {
  std::ranges::find(spec.tensors, "cu_seqlens_q", &TensorSpec::name)->limit_name =
      kQueriesPerRequest;
  return spec;
}

}  // namespace kvassay::ops
