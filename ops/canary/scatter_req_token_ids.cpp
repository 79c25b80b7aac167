#include "ops/canary/scatter_req_token_ids.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "core/ops/batch_limits.h"
#include "harness/generation/tensor_breakers.h"
#include "harness/generation/tensors.h"
#include "harness/generation/views.h"
#include "harness/specs/limits_argument.h"
#include "ops/common/cells.h"
#include "ops/common/specs.h"

namespace kvassay::ops {
namespace {

// Turns the call into a batch of `size` empty requests.
void set_batch_size(Victim& victim, int64_t size, Limits limits) {
  set_limits(victim.call, limits);
  victim.call.set("offsets", TensorData::sparse_zeros(DType::kInt64, {size + 1}));
  victim.tensor = TensorData::sparse_zeros(DType::kInt64, {size});
}

}  // namespace

// Small calls size the pool from the lengths. That meets a fault at one particular length much
// sooner than the spec's sizes would, which are drawn independently.
void ScatterOp::generate(Case& call, Draw& draw) {
  const int64_t size = draw.size("requests", draw.extent({3, 12, 80, 1200, 100'000}));
  const int64_t budget = draw.at_scale({8, 300, 5000, 20'000, 2'000'000});
  Integers lengths = draw.lengths(size, budget);
  draw.fit_sum("tokens", lengths);
  const Integers offsets = running_sum(lengths);

  const int64_t longest = largest(lengths);
  const int64_t columns =
      draw.pick({longest, longest + 1, longest + draw.below(9), draw.extent(longest)});
  const int64_t most_rows = std::max<int64_t>(8 * budget / std::max<int64_t>(columns, 1), 1);
  const int64_t pool_rows = std::clamp<int64_t>(size + draw.below(3), 1, most_rows);

  const Integers free_rows = draw.permutation(pool_rows);
  const int64_t sharing_odds = draw_odds(draw);
  Draw bulk = draw.fork();
  Integers rows;
  int64_t taken = 0;
  for (const int64_t length : lengths) {
    if (length == 0 && bulk.one_in(2)) {
      rows.push_back(bulk.wild_index(pool_rows));
    } else {
      rows.push_back(bulk.one_in(sharing_odds) ? bulk.below(pool_rows)
                                               : free_rows[taken++ % pool_rows]);
    }
  }

  call.set("flat_in", with_any_strides(random_tokens(DType::kInt64, {offsets.back()}, draw), draw));
  call.set("offsets", with_distinct_strides(int64s(offsets), draw));
  call.set("req_pool_indices", with_distinct_strides(int64s(rows), draw));
  call.set("pool_out", with_distinct_strides(unwritten(DType::kInt32, {pool_rows, columns}), draw));
  if (draw.one_in(4) && size <= kSglangMaxScatterBatch) set_limits(call, Limits::kSglang);
}

Spec ScatterOp::spec() {
  return read_spec(R"({
    "name": "scatter_req_token_ids",
    "args": [
      {"name": "flat_in", "is": "In", "shape": "tokens", "dtypes": ["int64"]},
      {"name": "offsets", "is": "Offsets", "shape": "requests", "dtypes": ["int64"],
       "total": "tokens"},
      {"name": "req_pool_indices", "is": "Index", "shape": "requests", "dtypes": ["int64"],
       "into": "rows", "unique": true},
      {"name": "pool_out", "is": "InOut", "shape": "rows columns", "dtypes": ["int32"]}],
    "sizes": {"requests": {"min": 0, "max": 1048576}, "columns": {"min": 0, "max": 16777216}}})");
}

// Requests may share a row, and an empty one may name any row.
void ScatterOp::complete(Case& call, Draw& draw) {
  TensorData& rows = call.tensor("req_pool_indices");
  const Integers offsets = call.tensor("offsets").integers();
  Integers shape = call.tensor("pool_out").shape;
  const int64_t sharing_odds = draw_odds(draw);
  Draw bulk = draw.fork();
  int64_t longest = 0;
  for (int64_t request = 0; request < rows.length(); ++request) {
    const int64_t length = offsets[request + 1] - offsets[request];
    longest = std::max(longest, length);
    if (length == 0 && bulk.one_in(2)) {
      rows.set(request, bulk.wild_index(shape[0]));
    } else if (bulk.one_in(sharing_odds)) {
      rows.set(request, bulk.below(shape[0]));
    }
  }
  // Most rows are about as long as the longest request, unless the pool would then be far larger.
  const int64_t fitting = longest + draw.pick({0, 0, 1, draw.below(9), -draw.extent(longest)});
  if (!draw.one_in(4) && shape[0] * fitting <= 16 * (offsets.back() + shape[0])) shape[1] = fitting;
  call.set("pool_out", unwritten(DType::kInt32, shape));
  if (draw.one_in(4) && rows.length() <= kSglangMaxScatterBatch) set_limits(call, Limits::kSglang);
}

void ScatterOp::corrupt_indices(Case& call, Draw& draw) {
  TensorData& offsets = call.tensor("offsets");
  TensorData& pool = call.tensor("pool_out");
  const int64_t tokens = call.tensor("flat_in").length();
  switch (draw.below(6)) {
    case 0:
      return corrupt_values(offsets, offsets.length(), tokens + 1, draw);
    case 1:
      return offsets.set(draw.below(offsets.length()), draw.between(0, tokens));
    case 2:
      return drop_rows(call.tensor("flat_in"), draw);
    case 3:
      return drop_rows(pool, draw);
    case 4:
      return call.tensor("flat_in").reshape({tokens + draw.pick({1, 300})});
    default:
      return corrupt_values(call.tensor("req_pool_indices"), offsets.length(), pool.length(), draw);
  }
}

Work ScatterOp::work(const Case& call) {
  return {.device_bytes =
              (8 + 4) * call.tensor("flat_in").length() + 16 * call.tensor("offsets").length()};
}

void ScatterOp::make_giant(Case& call, Draw& draw) {
  const int64_t tokens = draw_giant_shape(1, draw)[0];
  const int64_t first = draw.extent(600);
  call.set("flat_in", TensorData::sparse_zeros(DType::kInt64, {first + tokens}));
  call.set("offsets", int64s({0, first, first + tokens}));
  call.set("req_pool_indices", int64s({0, 1}));
  call.set("pool_out", TensorData::sparse_zeros(DType::kInt32, {2, tokens}));
}

void ScatterOp::add_breakers(Breakers& breakers) {
  TensorBreakers tensors(breakers, "kv-canary: scatter_req_token_ids ");
  const Target flat_in = strided("flat_in");
  const Target offsets = strided("offsets");
  const Target rows = strided("req_pool_indices");
  const Target pool = strided("pool_out");

  tensors.rank({flat_in, offsets, rows, pool});
  for (const Target& target : {flat_in, offsets, rows, pool}) {
    const auto retype = [](Victim& victim) {
      const DType wanted = change_dtype(victim);
      return fmt::format("{} must be {}, got {}", victim.name, dtype_name(wanted),
                         torch_name(victim.tensor.dtype));
    };
    tensors.on(target, "dtype", retype, ErrorKind::kTypeError);
  }
  tensors.on(offsets, "length", [](Victim& victim) {
    const int64_t wanted = change_extent(victim);
    return fmt::format("offsets length {} != bs+1 ({})", victim.tensor.length(), wanted);
  });
  tensors.on(rows, "sglang_batch_limit", [](Victim& victim) {
    const int64_t size = victim.draw.pick({512, 513, 5000});
    set_batch_size(victim, size, Limits::kSglang);
    return fmt::format(
        "bs+1={} exceeds BATCH_BLOCK=512; bump _SCATTER_BATCH_BLOCK if real workloads need this",
        size + 1);
  });
  tensors.on(rows, "batch_limit", [](Victim& victim) {
    set_batch_size(victim, 1'048'577, Limits::kDefault);
    return "bs=1048577 exceeds the limit of 1048576 requests";
  });
  tensors.device({offsets, rows, pool}, flat_in);
  tensors.safe_to_launch({.first = flat_in, .inputs = {flat_in, offsets, rows}, .outputs = {pool}});
  tensors.self_overlap(pool);
}

// Where two requests share a row, a cell may hold the token of either.
void ScatterOp::reconcile(const Sides<Args>& sides, MemoryComparison& /*comparison*/) {
  if (sides.outcome.bad_data) return;
  const Args& args = sides.before;
  for (int64_t request = 0; request < args.req_pool_indices.shape[0]; ++request) {
    const int64_t row = cell(args.req_pool_indices, request);
    const int64_t begin = cell(args.offsets, request);
    const int64_t kept = std::min(cell(args.offsets, request + 1) - begin, args.pool_out.shape[1]);
    for (int64_t column = 0; column < kept; ++column) {
      const auto token = static_cast<int32_t>(cell(args.flat_in, begin + column));
      if (cell<int32_t>(sides.actual.pool_out, row, column) == token) {
        cell<int32_t>(sides.expected.pool_out, row, column) = token;
      }
    }
  }
}

std::vector<Range> ScatterOp::allowed_races(const Args& args) {
  std::vector<Range> cells;
  std::unordered_map<int64_t, int64_t> written;  // By row: how many columns.
  for (int64_t request = 0; request < args.req_pool_indices.shape[0]; ++request) {
    const int64_t row = cell(args.req_pool_indices, request);
    const int64_t kept = std::min(cell(args.offsets, request + 1) - cell(args.offsets, request),
                                  args.pool_out.shape[1]);
    for (int64_t column = 0; column < std::min(kept, written[row]); ++column) {
      cells.push_back(addresses_of(cell<int32_t>(args.pool_out, row, column)));
    }
    written[row] = std::max(written[row], kept);
  }
  return cells;
}

std::vector<Dimension> ScatterOp::dimensions(const Case& /*call*/) {
  return {{.axes = {{"flat_in"}}, .places = {"offsets"}},
          {.axes = {{"offsets"}, {"req_pool_indices"}}},
          {.axes = {{"pool_out"}}, .places = {"req_pool_indices"}},
          {.axes = {{"pool_out", 1}}}};
}

}  // namespace kvassay::ops
