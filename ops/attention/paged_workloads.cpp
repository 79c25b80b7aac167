// The paged calls that `kvassay bench` times. As in a server, none asks for the lse.
#include <algorithm>

#include "harness/generation/reals.h"
#include "harness/generation/tensors.h"
#include "ops/attention/workloads.h"
#include "ops/common/workload_parts.h"

namespace kvassay::ops {
namespace {

struct Serving {
  Integers keys;
  int64_t queries = 1;  // For each request.
  HeadShape shape = {32, 8, 128};
  int64_t page_size = 16;
  DType cache_dtype = DType::kBfloat16;
  int64_t window = 0;  // If positive, the heads have sinks too.
  bool is_mla = false;
  bool is_invariant = false;
};

Case paged_case(const Serving& serving) {
  const HeadShape& shape = serving.shape;
  const int64_t batch = std::ssize(serving.keys);
  const auto pages_for = [&](int64_t keys) { return (keys - 1) / serving.page_size + 1; };
  int64_t pages = 0;
  for (const int64_t keys : serving.keys) pages += pages_for(keys);
  Draw draw = fixed_draw();
  const Integers shuffled = draw.permutation(pages);
  const int64_t columns = pages_for(largest(serving.keys));
  TensorData table = TensorData::filled(DType::kInt32, {batch, columns});
  auto next = shuffled.begin();
  for (int64_t request = 0; request < batch; ++request) {
    for (int64_t column = 0; column < pages_for(serving.keys[request]); ++column)
      table.set(request * columns + column, *next++);
  }

  Case call{.op = "attention_paged"};
  const auto set_queries = [&](const char* name, int64_t size) {
    call.set(name,
             TensorData::sparse_zeros(shape.dtype, {batch * serving.queries, shape.heads, size}));
  };
  const auto set_cache = [&](const char* name, int64_t size) {
    call.set(name, TensorData::sparse_zeros(serving.cache_dtype,
                                            {pages, serving.page_size, shape.kv_heads, size}));
  };
  set_queries("q", shape.size);
  set_queries("out", shape.value_size);
  set_cache("k_cache", shape.size);
  set_cache("v_cache", shape.value_size);
  call.set("cache_seqlens", TensorData::list(DType::kInt32, serving.keys));
  call.set("page_table", std::move(table));
  call.set("causal", true);
  if (serving.is_invariant) call.set("invariant", true);
  if (serving.is_mla) set_queries("qv", shape.value_size);
  if (serving.cache_dtype == DType::kFloat8E4m3fn) {
    for (const char* name : {"k_descale", "v_descale"})
      call.set(name,
               real_tensor(DType::kFloat32, {batch, shape.kv_heads}, [](int64_t) { return 0.5; }));
  }
  if (serving.window > 0) {
    call.set("window_left", serving.window - 1);
    call.set("sinks", real_tensor(DType::kBfloat16, {shape.heads},
                                  [&](int64_t) { return 3 * about_normal(draw); }));
  }
  return call;
}

// One element of a small tensor of the call, as a tensor of the same rank.
TensorData element_of(const TensorData& tensor, int64_t index) {
  TensorData one = TensorData::filled(tensor.dtype, Integers(tensor.shape.size(), 1));
  one.fill(tensor.at(index));
  return one;
}

// Gathers a request's first `keys` keys into a cache of one page. `head` holds one head of every
// slot.
TensorData gathered(const Case& call, const TensorData& head, int64_t request, int64_t keys) {
  const TensorData& table = call.tensor("page_table");
  const int64_t page_size = call.tensor("v_cache").shape[1];
  const int64_t size = head.shape[2];
  TensorData page = TensorData::filled(head.dtype, {1, keys, 1, size});
  for (int64_t key = 0; key < keys; ++key) {
    const int64_t slot =
        table.get(request * table.shape[1] + key / page_size) * page_size + key % page_size;
    std::copy_n(head.at(slot * size), size * element_bytes(head.dtype), page.at(key * size));
  }
  return page;
}

// Each excerpt is one query in one head, which belongs to the first or the last K/V head.
std::vector<Case> paged_excerpts(const Case& call, const Cut& cut) {
  constexpr int64_t kExcerptsOfAHead = 4;
  const Integers& queries = call.tensor("q").shape;
  const Integers& cache = call.tensor("v_cache").shape;
  const int64_t each = queries[0] / call.tensor("cache_seqlens").length();
  const int64_t group = queries[1] / cache[2];
  Draw draw = fixed_draw();
  std::vector<Case> excerpts;
  for (const int64_t kv_head : {int64_t{0}, cache[2] - 1}) {
    ByName<TensorData> heads;
    for (const char* name : {"k_cache", "v_cache"})
      heads[name] = cut(name, {0, cache[0] * cache[1]}, {kv_head, kv_head + 1});
    for (int64_t i = 0; i < kExcerptsOfAHead; ++i) {
      const int64_t end_token = excerpts.empty() ? 0 : queries[0] - 1;
      const int64_t token = i == 0 ? end_token : draw.below(queries[0]);
      const int64_t head = kv_head * group + draw.below(group);
      const int64_t request = token / each;
      const int64_t keys = call.tensor("cache_seqlens").get(request) - (each - 1 - token % each);
      Case excerpt{.op = call.op};
      for (const char* name : {"q", "qv", "out"}) {
        if (call.has(name)) excerpt.set(name, cut(name, {token, token + 1}, {head, head + 1}));
      }
      for (const auto& [name, slots] : heads)
        excerpt.set(name, gathered(call, slots, request, keys));
      for (const char* name : {"k_descale", "v_descale"}) {
        if (call.has(name))
          excerpt.set(name, element_of(call.tensor(name), request * cache[2] + kv_head));
      }
      if (call.has("sinks")) excerpt.set("sinks", element_of(call.tensor("sinks"), head));
      if (call.has("window_left")) excerpt.set("window_left", call.integer("window_left"));
      excerpt.set("cache_seqlens", TensorData::single(DType::kInt32, keys));
      excerpts.push_back(std::move(excerpt));
    }
  }
  return excerpts;
}

}  // namespace

std::vector<Workload> paged_workloads() {
  // Peers round the queries or the weights to 8 bits, which costs them 3 to 4% each.
  constexpr double kFloat8PeerError = 0.1;
  std::vector<Workload> workloads;
  const auto add = [&](const std::string& name, const Serving& serving, double target = 1) {
    workloads.push_back({"paged/" + name, "attention_paged", [=] { return paged_case(serving); },
                         target, paged_excerpts, std::string(kFastest),
                         serving.cache_dtype == DType::kFloat8E4m3fn ? kFloat8PeerError : 0});
  };
  const auto add_decode = [&](const std::string& name, Serving serving, double target,
                              double float8_target) {
    add(name, serving, target);
    serving.cache_dtype = DType::kFloat8E4m3fn;
    add(name + "/fp8", serving, float8_target);
  };
  constexpr HeadShape kOneOfEightCards{8, 1, 128};
  const Integers usual(64, 4096);
  Integers skewed(64, 500);
  skewed.front() = 100'000;
  add_decode("1x1k", {{1024}}, 1.2, 1);
  add_decode("1x128k", {{131072}}, 1.02, 1.2);
  add_decode("8x4k", {Integers(8, 4096)}, 1.05, 1.15);
  add_decode("64x4k", {usual}, 1, 1.08);
  add_decode("256x1k", {Integers(256, 1024)}, 1.02, 1.02);
  add_decode("tp8-16x8k", {Integers(16, 8192), 1, kOneOfEightCards}, 1.1, 1.15);
  add_decode("tp8-128x4k", {Integers(128, 4096), 1, kOneOfEightCards}, 1.03, 1.15);
  add_decode("ragged", {ragged(96, 64, 8129)}, 1, 1.1);
  add_decode("skewed", {skewed}, 1.02, 1.3);
  add("pages-of-1", {.keys = usual, .page_size = 1});
  add("pages-of-64", {.keys = usual, .page_size = 64});
  add("window-and-sinks", {.keys = usual, .shape = {64, 8, 64}, .window = 1024});
  add("four-queries", {usual, 4});
  add("chunk-2048-on-8k", {{10240}, 2048});
  for (const int64_t heads : {16, 128}) {
    add("mla-" + std::to_string(heads),
        {.keys = Integers(32, 4096),
         .shape = {.heads = heads, .kv_heads = 1, .size = 64, .value_size = 512},
         .page_size = 64,
         .is_mla = true});
  }
  add("1x128k/invariant", {.keys = {131072}, .is_invariant = true});
  add("8x4k/invariant", {.keys = Integers(8, 4096), .is_invariant = true});
  add("64x4k/invariant", {.keys = usual, .is_invariant = true});
  add("chunk-2048-on-8k/invariant", {.keys = {10240}, .queries = 2048, .is_invariant = true});
  return workloads;
}

}  // namespace kvassay::ops
