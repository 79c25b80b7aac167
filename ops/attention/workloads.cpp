#include "ops/attention/workloads.h"

#include <algorithm>

#include "harness/generation/draw.h"
#include "harness/generation/tensors.h"
#include "ops/common/workload_parts.h"

namespace kvassay::ops {
namespace {

constexpr int64_t kExcerpts = 24;
constexpr int64_t kExcerptTokens = 2;

TensorData heads_of(int64_t tokens, int64_t heads, int64_t size, DType dtype = DType::kBfloat16) {
  return TensorData::sparse_zeros(dtype, {tokens, heads, size});
}

TensorData log_sums(int64_t tokens, int64_t heads) {
  return TensorData::sparse_zeros(DType::kFloat32, {heads, tokens});
}

// Picks the first index for excerpt 0, the last for excerpt 1, and a random one otherwise.
int64_t pick(int64_t excerpt, int64_t count, Draw& draw) {
  return excerpt == 0 ? 0 : excerpt == 1 ? count - 1 : draw.below(count);
}

enum class Mask : uint8_t { kFull, kCausal };

class Catalogue {
 public:
  Catalogue() {
    constexpr const char* kFlash = "flash-attention";
    add_attention("long", {16384}, {16, 16, 128}, "cudnn", 1);
    add_attention("batch", Integers(8, 4096), {32, 8, 128}, "cudnn", 1);
    add_attention("ragged", ragged(32, 64, 4033), {32, 8, 128}, kFlash, 1.8);
    add_attention("short", ragged(512, 16, 241, 37), {16, 16, 64}, kFlash, 2);
    add_attention("batch-float16", Integers(8, 4096), {32, 8, 128, DType::kFloat16}, "cudnn",
                  kNoSlower);
    add_attention("batch-64", Integers(8, 4096), {32, 8, 64}, "cudnn", kNoSlower);
    add_attention("batch-256", Integers(4, 4096), {16, 4, 256}, "cudnn", kNoSlower);
    add_attention("ragged-odd", ragged(48, 30, 3001), {28, 4, 96}, kFlash, kNoSlower);
    add_attention("few-queries", Integers(128, 4), {32, 8, 128}, kFlash, kNoSlower,
                  ragged(128, 512, 4093));
    Integers queries(256, 1);
    Integers keys = ragged(256, 512, 4093);
    queries[0] = keys[0] = 8192;
    add_attention("mixed", queries, {32, 8, 128}, kFlash, kNoSlower, keys);
    add_serving_attention();
    add_merge("32768x32x128", 32768, 32, 128);
    add_merge("50000x12x72", 50000, 12, 72);
  }

  std::vector<Workload> workloads;

 private:
  // Without `keys`, each sequence has as many as it has queries.
  void add_one_attention(const std::string& name, Mask mask, const Integers& queries,
                         HeadShape shape, const Integers& keys = {},
                         std::string_view peer = kFastest, double target = 1) {
    const auto build = [=] {
      return attention_case(queries, keys.empty() ? queries : keys, shape, mask == Mask::kCausal);
    };
    workloads.push_back({"attention/" + name, "attention_varlen", build, target, attention_excerpts,
                         std::string(peer)});
  }
  void add_attention(const std::string& name, const Integers& queries, HeadShape shape,
                     const char* peer, double target, const Integers& keys = {}) {
    add_one_attention(name + "/full", Mask::kFull, queries, shape, keys, peer, target);
    add_one_attention(name + "/causal", Mask::kCausal, queries, shape, keys, peer, target);
  }
  // Each of these has only the mask that a model would give it.
  void add_serving_attention() {
    using enum Mask;
    constexpr HeadShape kUsual{32, 8, 128};
    constexpr HeadShape kOneOfEightCards{8, 1, 128};
    add_one_attention("prefill-1x512", kCausal, {512}, kUsual);
    add_one_attention("prefill-1x2000", kCausal, {2000}, kUsual);
    add_one_attention("prefill-3x6000-gqa7", kCausal, Integers(3, 6000), {28, 4, 128});
    add_one_attention("prefill-tp8-1x8192", kCausal, {8192}, kOneOfEightCards);
    add_one_attention("chunk-512-on-64k", kCausal, {512}, kOneOfEightCards, {65536});
    add_one_attention("mla-prefill-2x4096", kCausal, Integers(2, 4096),
                      {.heads = 16, .kv_heads = 16, .size = 192, .value_size = 128});
    add_one_attention("video-1x32760", kFull, {32760}, {12, 12, 128});
    add_one_attention("cross-32760-on-512", kFull, {32760}, {12, 12, 128}, {512});
    add_one_attention("vit-64x1025-72", kFull, Integers(64, 1025), {16, 16, 72});

    const auto add_decode = [&](const std::string& name, const Integers& keys, HeadShape shape) {
      add_one_attention("decode-" + name, kFull, Integers(keys.size(), 1), shape, keys);
    };
    add_decode("1x128k", {131072}, kUsual);
    add_decode("4x32k", Integers(4, 32768), kUsual);
    add_decode("64x4k", Integers(64, 4096), kUsual);
    add_decode("tp8-16x8k", Integers(16, 8192), kOneOfEightCards);
    Integers skewed(64, 500);
    skewed.front() = 100'000;
    add_decode("skewed", skewed, kUsual);
  }
  void add_merge(const std::string& name, int64_t tokens, int64_t heads, int64_t size) {
    workloads.push_back({"merge/" + name, "attention_merge",
                         [=] { return merge_case(tokens, heads, size); }, 0.8, merge_excerpts,
                         std::string(kFloor)});
  }
};

}  // namespace

Case attention_case(const Integers& queries, const Integers& keys, HeadShape shape, bool causal) {
  Case call{.op = "attention_varlen"};
  for (const auto& [name, lengths] :
       {std::pair<std::string, Integers>{"cu_seqlens_q", queries}, {"cu_seqlens_k", keys}}) {
    const Integers bounds = running_sum(lengths);
    call.set(name, TensorData::list(DType::kInt32, bounds));
    call.set(name + "_host", bounds);
  }
  const int64_t tokens = running_sum(queries).back();
  const int64_t key_count = running_sum(keys).back();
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
  Draw draw(1, Scale::kTiny);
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
    excerpt.set("cu_seqlens_q", int64s({0, rows.size()}));
    excerpt.set("cu_seqlens_k", int64s({0, columns.size()}));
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
  Draw draw(1, Scale::kTiny);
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

std::vector<Workload> attention_workloads() { return Catalogue().workloads; }

}  // namespace kvassay::ops
