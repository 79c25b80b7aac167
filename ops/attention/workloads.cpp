#include "ops/attention/workloads.h"

#include <algorithm>

#include "harness/generation/draw.h"
#include "harness/generation/tensors.h"

namespace kvassay::bench {
namespace {

using harness::Case;
using harness::Integers;
using harness::Range;
using harness::TensorData;

constexpr int64_t kExcerpts = 24;
constexpr int64_t kExcerptTokens = 2;

TensorData heads_of(int64_t tokens, int64_t heads, int64_t size, DType dtype = DType::kBfloat16) {
  return TensorData::sparse_zeros(dtype, {tokens, heads, size});
}

TensorData log_sums(int64_t tokens, int64_t heads) {
  return TensorData::sparse_zeros(DType::kFloat32, {heads, tokens});
}

// The first, the last, and some between.
int64_t pick(int64_t excerpt, int64_t count, harness::Draw& draw) {
  return excerpt == 0 ? 0 : excerpt == 1 ? count - 1 : draw.below(count);
}

}  // namespace

Case attention_case(const Integers& queries, const Integers& keys, HeadShape shape, bool causal) {
  Case call{.op = "attention_varlen"};
  for (const auto& [name, lengths] :
       {std::pair<std::string, Integers>{"cu_seqlens_q", queries}, {"cu_seqlens_k", keys}}) {
    const Integers bounds = harness::running_sum(lengths);
    call.set(name, TensorData::list(DType::kInt32, bounds));
    call.set(name + "_host", bounds);
  }
  const int64_t tokens = harness::running_sum(queries).back();
  const int64_t key_count = harness::running_sum(keys).back();
  call.set("q", heads_of(tokens, shape.heads, shape.size, shape.dtype));
  call.set("k", heads_of(key_count, shape.kv_heads, shape.size, shape.dtype));
  call.set("v", heads_of(key_count, shape.kv_heads, shape.value_size, shape.dtype));
  call.set("out", heads_of(tokens, shape.heads, shape.value_size, shape.dtype));
  call.set("lse", log_sums(tokens, shape.heads));
  call.set("return_softmax_lse", true);
  call.set("causal", causal);
  return call;
}

std::vector<Case> attention_excerpts(const Case& call, const Cut& cut) {
  const Integers queries = call.tensor("cu_seqlens_q").integers();
  const Integers keys = call.tensor("cu_seqlens_k").integers();
  const int64_t heads = call.tensor("q").shape[1];
  const int64_t group = heads / call.tensor("k").shape[1];
  harness::Draw draw(1, harness::Scale::kTiny);
  std::vector<Case> excerpts(kExcerpts, {.op = call.op});
  for (int64_t i = 0; i < kExcerpts; ++i) {
    const int64_t token = pick(i, queries.back(), draw);
    const int64_t head = pick(i, heads, draw);
    const int64_t sequence = std::ranges::upper_bound(queries, token) - queries.begin() - 1;
    const Range rows{token, std::min(token + kExcerptTokens, queries[sequence + 1])};
    const int64_t hidden = call.flag("causal") ? queries[sequence + 1] - rows.end : 0;
    const Range columns{keys[sequence], keys[sequence + 1] - hidden};
    Case& excerpt = excerpts[i];
    for (const char* name : {"q", "out"}) excerpt.set(name, cut(name, rows, {head, head + 1}));
    for (const char* name : {"k", "v"})
      excerpt.set(name, cut(name, columns, {head / group, head / group + 1}));
    excerpt.set("lse", cut("lse", {head, head + 1}, rows));
    excerpt.set("cu_seqlens_q", harness::int64s({0, rows.size()}));
    excerpt.set("cu_seqlens_k", harness::int64s({0, columns.size()}));
    excerpt.set("return_softmax_lse", true);
    excerpt.set("causal", call.flag("causal"));
  }
  return excerpts;
}

Case merge_case(int64_t tokens, int64_t heads, int64_t size) {
  Case call{.op = "attention_merge"};
  for (const std::string side : {"_a", "_b", ""}) {
    call.set("out" + side, heads_of(tokens, heads, size));
    call.set("lse" + side, log_sums(tokens, heads));
  }
  return call;
}

std::vector<Case> merge_excerpts(const Case& call, const Cut& cut) {
  const Integers& shape = call.tensor("out").shape;
  harness::Draw draw(1, harness::Scale::kTiny);
  std::vector<Case> excerpts(kExcerpts, {.op = call.op});
  for (int64_t i = 0; i < kExcerpts; ++i) {
    const int64_t token = pick(i, shape[0], draw);
    for (const std::string side : {"_a", "_b", ""}) {
      excerpts[i].set("out" + side, cut("out" + side, {token, token + 1}, {0, shape[1]}));
      excerpts[i].set("lse" + side, cut("lse" + side, {0, shape[1]}, {token, token + 1}));
    }
  }
  return excerpts;
}

}  // namespace kvassay::bench
