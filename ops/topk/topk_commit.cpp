#include "ops/topk/topk_commit.h"

#include <fmt/format.h>

#include <unordered_map>

#include "core/arithmetic.h"
#include "harness/generation/tensor_breakers.h"
#include "harness/generation/tensors.h"
#include "harness/generation/views.h"
#include "ops/common/cells.h"
#include "ops/common/index_lists.h"
#include "ops/common/specs.h"

namespace kvassay::ops {

Spec TopkCommitOp::spec() {
  return read_spec(R"({
    "name": "topk_commit",
    "args": [
      {"name": "out_cache_loc", "is": "Index", "shape": "tokens", "dtypes": ["int64"],
       "into": "slots", "unique": true, "skip": -1},
      {"name": "device_buffer", "is": "In", "shape": "held layers kd", "dtypes": ["int32"]},
      {"name": "host_buffer", "is": "InOut", "shape": "slots layers k", "dtypes": ["int32"]}],
    "sizes": {"held": "tokens + spare", "spare": [0, 2], "kd": "k + unused", "unused": [0, 1, 3],
              "layers": {"min": 0, "max": 16777216}, "k": {"min": 0, "max": 16777216}},
    "constraints": ["tokens <= slots"]})");
}

// Tokens may share a slot, and any negative slot is padding.
void TopkCommitOp::complete(Case& call, Draw& draw) {
  TensorData& host = call.tensor("host_buffer");
  host = on_host(unwritten(host.dtype, host.shape));
  TensorData& slots = call.tensor("out_cache_loc");
  const int64_t repeat_odds = draw_odds(draw);
  Draw bulk = draw.fork();
  for (int64_t token = 0; token < slots.length(); ++token) {
    if (slots.get(token) < 0) {
      slots.set(token, bulk.pick({-1, -1, -2, -(int64_t{1} << 32), kInt64Min}));
    } else if (bulk.one_in(repeat_odds)) {
      slots.set(token, bulk.below(host.length()));
    }
  }
}

void TopkCommitOp::corrupt_indices(Case& call, Draw& draw) {
  TensorData& slots = call.tensor("out_cache_loc");
  TensorData& host = call.tensor("host_buffer");
  draw.one_in(4) ? drop_rows(host, draw)
                 : corrupt_values(slots, slots.length(), host.length(), draw);
}

Work TopkCommitOp::work(const Case& call) {
  const int64_t bytes =
      4 * call.tensor("out_cache_loc").length() * call.tensor("host_buffer").row_count();
  return {.device_bytes = bytes, .host_bytes = bytes};
}

void TopkCommitOp::make_giant(Case& call, Draw& draw) {
  Integers shape = draw_giant_shape(3, draw);
  call.set("device_buffer", TensorData::sparse_zeros(DType::kInt32, shape));
  call.set("out_cache_loc", TensorData::sparse_zeros(DType::kInt64, {shape[0]}));
  shape[0] = 1;
  const bool is_small = shape[1] * shape[2] <= 4;
  call.set("host_buffer", on_host(is_small ? TensorData::filled(DType::kInt32, shape)
                                           : TensorData::sparse_zeros(DType::kInt32, shape)));
}

void TopkCommitOp::add_breakers(Breakers& breakers) {
  TensorBreakers tensors(breakers, "topk_commit: ");
  const Target buffer = strided("device_buffer");
  const Target slots = strided("out_cache_loc");
  const Target host = strided("host_buffer");

  tensors.rank({buffer, slots, host});
  tensors.dtype({buffer, slots, host});
  tensors.on(host, "layers", [](Victim& victim) {
    const int64_t wanted = change_extent(victim, 1);
    return fmt::format("host_buffer must have device_buffer's {} layers, got {}", wanted,
                       victim.tensor.shape[1]);
  });
  tensors.on(host, "width", [](Victim& victim) {
    const int64_t most = victim.call.tensor("device_buffer").shape[2];
    victim.tensor.reshape({victim.tensor.shape[0], victim.tensor.shape[1], most + 1});
    return fmt::format("host_buffer takes {} indices a token, but device_buffer has only {}",
                       most + 1, most);
  });
  tensors.on(slots, "batch", [](Victim& victim) {
    const int64_t most = victim.call.tensor("device_buffer").length();
    victim.tensor.reshape({most + victim.draw.pick({1, 1, 9})});
    return fmt::format("out_cache_loc has {} tokens, but device_buffer holds at most {}",
                       victim.tensor.length(), most);
  });
  tensors.device({slots}, buffer);
  tensors.on_host({host});
  tensors.safe_to_launch({.first = buffer, .inputs = {buffer, slots}});
  tensors.safe_views({.outputs = {host}});
  tensors.self_overlap(host);
}

// Where two tokens share a slot, a cell may hold the index of either.
void TopkCommitOp::reconcile(const Sides<Args>& sides, MemoryComparison& /*comparison*/) {
  if (sides.outcome.bad_data) return;
  const Args& args = sides.before;
  for (int64_t token = 0; token < args.out_cache_loc.shape[0]; ++token) {
    const int64_t slot = cell(args.out_cache_loc, token);
    for (int64_t layer = 0; slot >= 0 && layer < args.host_buffer.shape[1]; ++layer) {
      for (int64_t i = 0; i < args.host_buffer.shape[2]; ++i) {
        const int32_t index = cell<int32_t>(args.device_buffer, token, layer, i);
        if (cell<int32_t>(sides.actual.host_buffer, slot, layer, i) != index) continue;
        cell<int32_t>(sides.expected.host_buffer, slot, layer, i) = index;
      }
    }
  }
}

std::vector<Range> TopkCommitOp::allowed_races(const Args& args) {
  std::vector<Range> cells;
  std::unordered_map<int64_t, int64_t> writers;  // By slot.
  for (int64_t token = 0; token < args.out_cache_loc.shape[0]; ++token) {
    const int64_t slot = cell(args.out_cache_loc, token);
    if (slot < 0 || ++writers[slot] != 2) continue;
    for (int64_t layer = 0; layer < args.host_buffer.shape[1]; ++layer) {
      for (int64_t i = 0; i < args.host_buffer.shape[2]; ++i)
        cells.push_back(addresses_of(cell<int32_t>(args.host_buffer, slot, layer, i)));
    }
  }
  return cells;
}

std::vector<Dimension> TopkCommitOp::dimensions(const Case& /*call*/) {
  return {{.axes = {{"device_buffer"}, {"out_cache_loc"}}},
          {.axes = {{"host_buffer"}}, .places = {"out_cache_loc"}},
          {.axes = {{"device_buffer", 1}, {"host_buffer", 1}}},
          {.axes = {{"device_buffer", 2}, {"host_buffer", 2}}}};
}

PoolRows TopkCommitOp::pool_rows(const Case& call, const std::string& pool) {
  if (pool == "device_buffer") return {.leading = row_count_of(call.tensor("out_cache_loc"))};
  return {indices_in(call, "out_cache_loc")};
}

}  // namespace kvassay::ops
