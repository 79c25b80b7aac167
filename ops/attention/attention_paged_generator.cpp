// Builds paged attention calls. Whatever no query sees is junk: the table's cells past a request's
// length or before its window, and the slots that those leave unused.
#include <algorithm>
#include <cmath>

#include "harness/generation/reals.h"
#include "harness/generation/tensors.h"
#include "harness/generation/views.h"
#include "ops/attention/attention_draws.h"
#include "ops/attention/attention_paged.h"
#include "ops/common/specs.h"

namespace kvassay::ops {
namespace {

constexpr DType kFloat8 = DType::kFloat8E4m3fn;

// What is decided before any tensor is made.
struct Plan {
  DType query_dtype;
  DType cache_dtype;
  bool has_packs;  // The tensor cores can run this call.
  bool has_qv;
  bool is_long_decode;
  HeadSizes sizes;
  SequenceLengths lengths;
  int64_t page_size;
  int64_t window_left = -1;
};

struct Pages {
  TensorData table;
  std::vector<bool> is_seen;  // For each slot of the cache.
};

HeadSizes draw_head_sizes(const Plan& plan, Draw& draw) {
  HeadSizes sizes = plan.has_packs ? draw_packed_sizes(draw) : draw_sizes(draw);
  if (plan.is_long_decode) sizes = with_small_heads(sizes, draw);
  if (plan.has_qv) {
    sizes.head_size = std::min(sizes.head_size, draw.pick({16, 64, 64, 96}));
    sizes.value_size = std::min(sizes.value_size, (kMaxHeadSize - sizes.head_size) / 32 * 32);
  }
  if (plan.has_packs && plan.cache_dtype == kFloat8) {
    for (int64_t* size : {&sizes.head_size, &sizes.value_size}) *size = (*size + 15) / 16 * 16;
  }
  return within_bounds(sizes, draw);
}

Plan draw_plan(Draw& draw) {
  Plan plan{.query_dtype = draw_float_dtype(draw)};
  plan.cache_dtype = draw.dtype({plan.query_dtype, plan.query_dtype, kFloat8});
  if (plan.cache_dtype == kFloat8 && draw.one_in(4)) plan.query_dtype = kFloat8;
  plan.has_packs = !draw.one_in(5) && plan.query_dtype != DType::kFloat32;
  plan.has_qv = draw.one_in(6);
  plan.is_long_decode = draw.one_in(draw.at_scale({0, 0, 5, 5, 8}));
  plan.sizes = draw_head_sizes(plan, draw);
  plan.lengths =
      plan.is_long_decode ? draw_long_decodes(plan.sizes, draw) : draw_lengths(plan.sizes, draw);
  // Most of a server's calls have one query per request, or a few.
  if (draw.one_in(2)) std::ranges::fill(plan.lengths.queries, draw.pick({1, 1, 1, 2, 4}));
  draw.fit_sum("queries", plan.lengths.queries);
  plan.page_size = draw.size(
      "page_size", std::min(draw.pick({1, 1, 2, 3, 16, 16, 16, 32, 64, 1 + draw.extent(256)}),
                            draw.at_scale({4, 32, 64, 257, 257})));
  if (draw.one_in(3))
    plan.window_left = draw.size("window_left", draw.extent(largest(plan.lengths.keys) + 1));
  return plan;
}

int64_t first_seen_key(const Plan& plan, int64_t request) {
  if (plan.window_left < 0) return 0;
  const int64_t first_position = plan.lengths.keys[request] - plan.lengths.queries[request];
  return std::max<int64_t>(first_position - plan.window_left, 0);
}

// Requests may share pages, as those with a common prefix do. Without `shuffles`, request b has
// page b, and that must hold all its keys.
Pages draw_pages(const Plan& plan, bool shuffles, Draw& draw) {
  const int64_t batch = std::ssize(plan.lengths.keys);
  const auto pages_for = [&](int64_t keys) { return (keys + plan.page_size - 1) / plan.page_size; };
  int64_t needed = 0;
  for (const int64_t keys : plan.lengths.keys) needed += shuffles ? pages_for(keys) : 1;
  const int64_t pages =
      std::max(draw.size("pages", needed + draw.pick({0, 0, 1, 3})), shuffles ? 1 : batch);
  // A server's table is as wide as its longest context, whatever the batch holds.
  const int64_t columns = pages_for(largest(plan.lengths.keys) +
                                    draw.pick({0, 0, 1, draw.at_scale({3, 300, 300, 300, 3000})}));
  const int64_t sharing_odds = draw.pick({0, 0, 0, 4, 1});
  Draw bulk = draw.fork();
  const Integers order = bulk.permutation(pages);

  Pages result{
      TensorData::filled(DType::kInt32, {batch, columns}, draw.pick({0, -1, pages, kInt32Max})),
      std::vector<bool>(pages * plan.page_size)};
  int64_t taken = 0;
  for (int64_t request = 0; request < batch; ++request) {
    const int64_t first_key = first_seen_key(plan, request);
    int64_t page = request;
    for (int64_t key = first_key; key < plan.lengths.keys[request]; ++key) {
      if (shuffles && (key == first_key || key % plan.page_size == 0)) {
        page =
            order[(taken > 0 && bulk.one_in(sharing_odds) ? bulk.below(taken) : taken++) % pages];
        result.table.set(request * columns + key / plan.page_size, page);
      }
      if (plan.lengths.queries[request] > 0)
        result.is_seen[page * plan.page_size + key % plan.page_size] = true;
    }
  }
  return result;
}

// Reshapes [slots, heads, size] into [pages, page_size, heads, size], and puts junk into the slots
// that no query sees.
TensorData as_cache(TensorData slots, const Plan& plan, const Pages& pages, Draw& draw) {
  const double junk = draw.pick<double>({NAN, NAN, INFINITY, largest_real(slots.dtype)});
  for (int64_t i = 0, row = slots.row_count(); i < slots.count(); ++i) {
    if (!pages.is_seen[i / row]) store_real(slots.dtype, slots.at(i), junk);
  }
  slots.shape = {slots.shape[0] / plan.page_size, plan.page_size, slots.shape[1], slots.shape[2]};
  if (!draw.one_in(4)) return slots;

  // Slots or heads may come first within a page, and there may be gaps between any of them.
  const int64_t gap = plan.has_packs && !draw.one_in(8) ? 16 : 1;
  Integers& strides = explicit_strides(slots);
  int64_t stride = slots.shape[3];
  for (const int64_t dim : draw.one_in(2) ? Integers{2, 1, 0} : Integers{1, 2, 0}) {
    strides[dim] = stride + gap * draw.pick({0, 0, 1, 4});
    stride = strides[dim] * slots.shape[dim];
  }
  return slots;
}

void set_heads(Case& call, const Plan& plan, const Pages& pages, int64_t tokens, Draw& draw) {
  const HeadSizes& sizes = plan.sizes;
  const int64_t heads = sizes.kv_heads * sizes.group;
  const int64_t slots = std::ssize(pages.is_seen);
  const bool only_qv = plan.has_qv && draw.one_in(3);
  if (only_qv) call.set("only_qv", true);
  if (!only_qv || draw.one_in(2)) {
    auto [q, k] =
        draw_queries_and_keys(plan.query_dtype, {tokens, heads, sizes.head_size}, plan.cache_dtype,
                              {slots, sizes.kv_heads, sizes.head_size}, draw);
    if (draw.one_in(24)) sink_some_keys(q, k, draw);
    call.set("q", std::move(q));
    call.set("k_cache", as_cache(std::move(k), plan, pages, draw));
  }
  const Integers value_shape{slots, sizes.kv_heads, sizes.value_size};
  if (!plan.has_qv)
    return call.set("v_cache",
                    as_cache(draw_values(plan.cache_dtype, value_shape, draw), plan, pages, draw));
  auto [qv, v] = draw_queries_and_keys(plan.query_dtype, {tokens, heads, sizes.value_size},
                                       plan.cache_dtype, value_shape, draw);
  call.set("qv", std::move(qv));
  call.set("v_cache", as_cache(std::move(v), plan, pages, draw));
}

// Makes one input element non-finite. That must show in the result of a request that uses it, and
// in no other.
void poison_an_element(Case& call, Draw& draw) {
  const auto name = draw.pick<std::string_view>({queries_name(call), "k_cache", "v_cache"});
  if (!call.has(name) || call.tensor(name).count() == 0) return;
  TensorData& tensor = call.tensor(name);
  store_real(tensor.dtype, tensor.at(draw.below(tensor.count())), draw_non_finite(draw));
}

void set_score_options(Case& call, const Plan& plan, Draw& draw) {
  const int64_t batch = std::ssize(plan.lengths.keys);
  const int64_t descale_odds = plan.has_qv ? 0 : plan.cache_dtype == kFloat8 ? 1 : 8;
  for (const char* name : {"q_descale", "k_descale", "v_descale"}) {
    if (!draw.one_in(descale_odds) || draw.one_in(3)) continue;
    const auto size = draw.pick<double>({1, 1, 1, 1, 0.01, 0.01, 40, -1, 0, 0x1p-28, 0x1p28});
    Draw bulk = draw.fork();
    call.set(name, with_any_strides(real_tensor(DType::kFloat32, {batch, plan.sizes.kv_heads},
                                                [&](int64_t) {
                                                  return size * std::exp2(about_normal(bulk) / 2);
                                                }),
                                    draw));
  }
  if (draw.one_in(4)) {
    const auto deviation = draw.pick<double>({1, 3, 3, 100, 1e15});
    // A sink shows in the result only if it weighs about as much as all the keys together.
    const double mean = draw.one_in(2) ? std::log1p(largest(plan.lengths.keys)) : 0;
    Draw bulk = draw.fork();
    TensorData sinks = real_tensor(draw_float_dtype(draw), {plan.sizes.kv_heads * plan.sizes.group},
                                   [&](int64_t) { return mean + deviation * about_normal(bulk); });
    if (draw.one_in(4)) store_real(sinks.dtype, sinks.at(draw.below(sinks.count())), -INFINITY);
    call.set("sinks", with_any_strides(std::move(sinks), draw));
  }
  if (draw.one_in(4)) call.set("softcap", draw.pick<double>({50, 30, 1, 0.3, 0, 0x1p-20, 0x1p20}));
  // No server passes a window that overflows when a position is added, so no plug-in gets one.
  const int64_t widest = draw.bounds() != nullptr ? 1 << 30 : draw.pick({kInt32Max, kInt64Max});
  if (plan.window_left >= 0) {
    call.set("window_left", plan.window_left);
  } else if (draw.one_in(8)) {
    call.set("window_left", draw.pick({-1, widest, widest}));
  }
  if (draw.one_in(4))
    call.set("window_right",
             draw.pick({-1, 0, 1, draw.extent(largest(plan.lengths.queries)), widest}));
}

}  // namespace

Spec AttentionPagedOp::spec() {
  Spec spec = read_spec(R"({
    "name": "attention_paged",
    "args": [
      {"name": "q", "is": "In", "shape": "queries heads head_dim",
       "dtypes": ["bfloat16", "float16", "float32"]},
      {"name": "k_cache", "is": "In", "shape": "pages page_size kv_heads head_dim", "like": "q"},
      {"name": "v_cache", "is": "In", "shape": "pages page_size kv_heads value_dim", "like": "q"},
      {"name": "cache_seqlens", "is": "Lengths", "shape": "batch", "dtypes": ["int32"],
       "most": "table_width * page_size"},
      {"name": "page_table", "is": "PageTable", "shape": "batch table_width",
       "dtypes": ["int32"], "into": "pages", "page": "page_size", "lengths": "cache_seqlens"},
      {"name": "cu_seqlens_q", "is": "Offsets", "shape": "batch", "dtypes": ["int32"],
       "total": "queries"},
      {"name": "out", "is": "Out", "shape": "queries heads value_dim", "like": "q"}],
    "sizes": {"heads": "kv_heads * group", "head_dim": "value_dim + rope",
              "rope": [0, 0, 0, 64]},
    "constraints": ["batch <= queries", "head_dim <= 576"]})");
  spec.work.emplace(
      "queries * table_width * page_size * heads * (head_dim + value_dim + 100) // 25");
  return with_limit_on_queries(std::move(spec));
}

void AttentionPagedOp::complete(Case& call, Draw& draw) {
  const TensorData& q = call.tensor("q");
  const Integers cache = call.tensor("v_cache").shape;
  const Integers bounds = call.tensor("cu_seqlens_q").integers();
  Plan plan{.query_dtype = q.dtype,
            .cache_dtype = draw.dtype({q.dtype, q.dtype, q.dtype, kFloat8}),
            .sizes = {cache[2], q.shape[1] / cache[2], q.shape[2], cache[3]},
            .lengths = {.keys = call.tensor("cache_seqlens").integers()}};
  for (size_t i = 1; i < bounds.size(); ++i)
    plan.lengths.queries.push_back(bounds[i] - bounds[i - 1]);
  // If all requests have the same number of queries, the boundaries are left out, since a kernel
  // need not take them.
  if (std::ranges::count(plan.lengths.queries, bounds[1]) == std::ssize(plan.lengths.queries))
    call.erase("cu_seqlens_q");
  if (plan.cache_dtype == kFloat8) {
    for (const char* name : {"k_cache", "v_cache"}) call.tensor(name).convert(kFloat8);
  }
  // A model's window is often far shorter than its requests.
  const int64_t window = draw.extent((largest(plan.lengths.keys) + 1) / draw.pick({1, 8}));
  if (draw.one_in(3)) call.set("window_left", plan.window_left = draw.size("window_left", window));
  draw_ordinary_options(call, draw);
  if (draw.one_in(2)) set_score_options(call, plan, draw);
}

void AttentionPagedOp::generate(Case& call, Draw& draw) {
  Plan plan = draw_plan(draw);
  Integers& queries = plan.lengths.queries;
  Integers& keys = plan.lengths.keys;
  const int64_t batch = draw.size("batch", std::ssize(keys));
  queries.resize(batch, 1);
  for (int64_t& count : queries) count = draw.size(kQueriesPerRequest, count);
  keys.resize(batch, 1);
  const bool has_table = largest(keys) > plan.page_size || !draw.one_in(4);
  const Pages pages = draw_pages(plan, has_table, draw);

  // A graph's batch may be padded with tokens that belong to no request.
  const bool is_even = std::ranges::count(queries, largest(queries)) == batch;
  const bool has_bounds = !is_even || draw.one_in(3);
  const bool is_padded = has_bounds && draw.one_in(8);
  const Integers bounds = running_sum(queries, is_padded ? draw.below(2) : 0);
  set_heads(call, plan, pages, bounds.back() + (is_padded ? draw.below(3) : 0), draw);
  if (draw.one_in(8)) poison_an_element(call, draw);

  call.set("cache_seqlens", with_distinct_strides(TensorData::list(DType::kInt32, keys), draw));
  if (has_table) call.set("page_table", with_distinct_strides(pages.table, draw));
  if (has_bounds)
    call.set("cu_seqlens_q", with_distinct_strides(TensorData::list(DType::kInt32, bounds), draw));
  draw_shared_options(call, draw);
  set_score_options(call, plan, draw);

  if (plan.has_packs && !draw.one_in(8)) return pack_heads(call, {"q", "qv", "out"}, draw);
  for (const char* name : {"q", "qv"}) {
    if (call.has(name)) call.set(name, with_any_strides(std::move(call.tensor(name)), draw));
  }
  if (draw.one_in(2)) add_strided_results(call, draw);
}

void AttentionPagedOp::corrupt_indices(Case& call, Draw& draw) {
  if (draw.one_in(3)) return;  // Leave some calls valid, since bad data has no result to check.
  auto name =
      draw.pick<std::string_view>({"page_table", "page_table", "cache_seqlens", "cu_seqlens_q"});
  if (!call.has(name) || call.tensor(name).count() == 0) name = "cache_seqlens";
  if (call.tensor(name).count() == 0) return;
  TensorData& tensor = call.tensor(name);
  const Integers& cache = call.tensor("v_cache").shape;
  const int64_t columns = call.has("page_table") ? call.tensor("page_table").shape[1] : 1;
  if (name == "cache_seqlens")
    return corrupt_values(tensor, tensor.count(), columns * cache[1] + 1, draw);
  if (name == "cu_seqlens_q") {
    const int64_t tokens = call.tensor(queries_name(call)).length();
    if (draw.one_in(3)) return tensor.set(draw.below(tensor.count()), draw.between(0, tokens));
    return corrupt_values(tensor, tensor.count(), tokens + 1, draw);
  }
  const int64_t request = draw.below(tensor.length());
  const int64_t key =
      draw.extent(std::max<int64_t>(call.tensor("cache_seqlens").get(request) - 1, 0));
  tensor.set(request * columns + key / cache[1], draw.wild_index(cache[0]));
}

// The caches are not stretched, because their last stride must be 1. They get far offsets only from
// a far lead.
void AttentionPagedOp::add_far_offsets(Case& call, int64_t address_space, Draw& draw) {
  add_results(call);
  stretch(call,
          {"q", "qv", "out", "lse", "page_table", "cache_seqlens", "cu_seqlens_q", "k_descale"},
          address_space, draw);
}

}  // namespace kvassay::ops
