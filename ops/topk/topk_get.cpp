#include "ops/topk/topk_get.h"

#include <fmt/format.h>

#include "core/arithmetic.h"
#include "harness/generation/tensor_breakers.h"
#include "harness/generation/tensors.h"
#include "harness/generation/views.h"
#include "ops/common/index_lists.h"
#include "ops/common/specs.h"

namespace kvassay::ops {
namespace {

// The positions whose rows the call returns. This is computed independently of topk_shape(), in
// order to test that function.
Range wanted_positions(const Case& call) {
  const int64_t start = call.has("start_len") ? call.integer("start_len") : 0;
  const int64_t end =
      std::min(saturating_add(call.integer("seqlen"), -1), call.tensor("req_to_token").shape[1]);
  return start >= 0 && start < end ? Range{start, end} : Range{};
}

Message name_a_missing_slot(Victim& victim) {
  const Range positions = wanted_positions(victim.call);
  if (positions.size() == 0) return std::nullopt;
  const int64_t row = victim.call.integer("req_pool_idx");
  const int64_t position = victim.draw.pick({positions.begin, positions.end - 1});
  const int64_t slots = victim.call.tensor("host_buffer").length();
  const int64_t slot = victim.draw.pick({slots, -1, kInt32Max, -kInt32Max - 1});
  victim.tensor.strides.reset();
  victim.tensor.set(row * victim.tensor.shape[1] + position, slot);
  return fmt::format("req_to_token[{}, {}]={} is outside host_buffer's {} slots", row, position,
                     slot, slots);
}

}  // namespace

ByName<TensorData> TopkGetOp::results(const Case& call) {
  Integers shape = call.tensor("host_buffer").shape;
  const bool has_ranks = shape.size() == 3 && call.tensor("req_to_token").shape.size() == 2;
  shape.resize(3);
  shape[0] = has_ranks ? wanted_positions(call).size() : 0;
  return {{"topk", on_host(TensorData::without_values(DType::kInt32, shape))}};
}

Spec TopkGetOp::spec() {
  return read_spec(R"({
    "name": "topk_get",
    "args": [
      {"name": "host_buffer", "is": "In", "shape": "slots layers k", "dtypes": ["int32"]},
      {"name": "req_to_token", "is": "Index", "shape": "requests tokens", "dtypes": ["int32"],
       "into": "slots"},
      {"name": "topk", "is": "Out", "shape": "tokens layers k", "dtypes": ["int32"]}],
    "sizes": {"tokens": {"min": 0, "max": 16777216}, "layers": {"min": 0, "max": 16777216},
              "k": {"min": 0, "max": 16777216}}})");
}

void TopkGetOp::complete(Case& call, Draw& draw) {
  call.tensor("host_buffer").on_host = true;
  TensorData& table = call.tensor("req_to_token");
  const int64_t columns = table.shape[1];
  const int64_t row = draw.below(table.length());
  call.set("req_pool_idx", row);
  call.set("seqlen", draw.pick({columns, columns + 1, columns + 2, draw.extent(columns),
                                draw.extent(columns), draw.wild_index(columns)}));
  call.set("start_len", draw.pick({0, 0, 0, 1, draw.extent(columns), draw.extent(columns),
                                   draw.pick({columns, int64_t{1} << 32, kInt64Max})}));
  // A slot that the call does not need may be anything.
  const Range wanted = wanted_positions(call);
  for (const int64_t position : {wanted.begin - 1, wanted.end}) {
    if (position >= 0 && position < columns) table.set(row * columns + position, -1);
  }
}

void TopkGetOp::corrupt_indices(Case& call, Draw& draw) {
  TensorData& table = call.tensor("req_to_token");
  TensorData& host = call.tensor("host_buffer");
  draw.one_in(4) ? drop_rows(host, draw)
                 : corrupt_values(table, table.count(), host.length(), draw);
}

Work TopkGetOp::work(const Case& call) {
  return {.host_bytes = 4 * wanted_positions(call).size() * call.tensor("host_buffer").row_count()};
}

// A result this large is gathered by the GPU. That matters, because work on the host cannot be
// sampled.
void TopkGetOp::make_giant(Case& call, Draw& draw) {
  const Integers row = draw_giant_shape(1, draw);
  for (const char* name : {"host_buffer", "topk"})
    call.set(name, on_host(TensorData::sparse_zeros(DType::kInt32, {1, row[0], 4})));
  call.set("req_to_token", TensorData::filled(DType::kInt32, {1, 1}));
  call.set("req_pool_idx", int64_t{0});
  call.set("seqlen", int64_t{2});
}

void TopkGetOp::add_breakers(Breakers& breakers) {
  TensorBreakers tensors(breakers, "topk_get: ", add_results);
  const Target host = strided("host_buffer");
  const Target table = strided("req_to_token");
  const Target topk = strided("topk");

  breakers.add("start_len.negative", [](Case& call, Draw& draw) {
    call.set("start_len", draw.pick({-1, -1, -4091, -(int64_t{1} << 32), kInt64Min}));
    return fmt::format("start_len={} must be non-negative", call.integer("start_len"));
  });
  tensors.rank({host, table});
  tensors.dtype({host, table, topk});
  breakers.add(
      "req_pool_idx.range",
      [](Case& call, Draw& draw) {
        const int64_t rows = call.tensor("req_to_token").length();
        call.set("req_pool_idx", draw.pick({rows, -1, -rows, int64_t{1} << 32}));
        return fmt::format("topk_get: req_pool_idx={} is outside req_to_token's {} rows",
                           call.integer("req_pool_idx"), rows);
      },
      ErrorKind::kIndexError);
  tensors.shape({topk});
  tensors.on_host({host, topk});
  tensors.safe_to_launch({.first = table, .inputs = {table}, .has_status = false});
  tensors.safe_views({.inputs = {host}, .outputs = {topk}});
  tensors.self_overlap(topk);
  tensors.on(table, "slot", name_a_missing_slot, ErrorKind::kIndexError);
}

std::vector<Dimension> TopkGetOp::dimensions(const Case& /*call*/) {
  return {{.axes = {{"req_to_token", 1}}, .places = {"seqlen", "start_len"}},
          {.axes = {{"req_to_token"}}, .places = {"req_pool_idx"}},
          {.axes = {{"host_buffer"}}, .places = {"req_to_token"}},
          {.axes = {{"host_buffer", 1}, {"topk", 1}}},
          {.axes = {{"host_buffer", 2}, {"topk", 2}}}};
}

PoolRows TopkGetOp::pool_rows(const Case& call, const std::string& pool) {
  const int64_t request = call.integer("req_pool_idx");
  if (pool == "req_to_token") return {Integers{request}};
  return {row_cells(call.tensor("req_to_token"), request,
                    call.has("start_len") ? call.integer("start_len") : 0,
                    saturating_add(call.integer("seqlen"), -1))};
}

}  // namespace kvassay::ops
