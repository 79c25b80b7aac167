#include "ops/canary/plan_batch.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "core/arithmetic.h"
#include "core/ops/batch_limits.h"
#include "harness/generation/tensors.h"
#include "harness/specs/limits_argument.h"
#include "ops/canary/canary_context.h"

namespace kvassay::ops {
namespace {

struct DrawnRequests {
  Integers rows;
  Integers prefixes;
  Integers extends;
};

// Adds padding, negative lengths, and sums that come close to the limit of 2^62.
void add_oddities(DrawnRequests& requests, Draw& draw) {
  const int64_t odds = draw_odds(draw);
  const bool may_overflow = draw.one_in(6);
  const int64_t huge = (int64_t{1} << 62) / std::max<int64_t>(std::ssize(requests.rows), 1);
  Draw bulk = draw.fork();
  for (size_t i = 0; i < requests.rows.size(); ++i) {
    if (!bulk.one_in(odds)) continue;
    const int64_t oddity = bulk.below(5);
    const int64_t far = bulk.pick({kInt32Max + 1, (int64_t{1} << 32) + 1, huge});
    if (oddity == 0) {
      requests.rows[i] = 0;
      requests.prefixes[i] = bulk.wild_index(1);
      requests.extends[i] = bulk.wild_index(1);
    }
    if (oddity == 1) requests.prefixes[i] = -bulk.pick({1, far, kInt64Max});
    if (oddity == 2) requests.extends[i] = -bulk.pick({1, far, kInt64Max});
    if (oddity == 3) requests.extends[i] = far;
    // Such a prefix is still valid: once the plan overflows, it reads no cell of a request that has
    // no new tokens.
    if (oddity == 4 && may_overflow) {
      requests.prefixes[i] = far;
      requests.extends[i] = 0;
    }
  }
}

TensorData draw_slot_table(Integers shape, int64_t slots, Draw& draw) {
  TensorData table = random_below(DType::kInt32, std::move(shape), slots, draw);
  const int64_t odds = draw_odds(draw);
  Draw bulk = draw.fork();
  for (int64_t i = 0, count = odds == 0 ? 0 : table.count(); i < count; ++i) {
    if (bulk.one_in(odds)) table.set(i, bulk.pick({-1, -2, -kInt32Max - 1}));
  }
  return table;
}

void add_size_breakers(TensorBreakers& tensors, const BatchOutputs& out) {
  const TensorBreakers::Targets inputs = batch_inputs();
  tensors.on(inputs.front(), "batch_limit", [](Victim& victim) {
    set_limits(victim.call, Limits::kDefault);
    victim.tensor = TensorData::sparse_zeros(DType::kInt64, {1'048'577});
    return "bs=1048577 exceeds the limit of 1048576 requests";
  });
  tensors.on(out.write_offsets, "empty", [](Victim& victim) {
    victim.tensor.reshape({victim.draw.pick({0, 0, -1})});
    return fmt::format("write_offsets_len must be positive, got {}", victim.tensor.length());
  });
  tensors.on(out.seeds, "negative_capacity", [](Victim& victim) {
    victim.tensor.reshape({victim.draw.between(-9, -1)});
    return fmt::format("write_req_capacity must be non-negative, got {}", victim.tensor.length());
  });
  tensors.on({"req_to_token"}, "row_stride", [](Victim& victim) {
    const int64_t stride = victim.draw.pick({0, -1, -64});
    victim.tensor.reshape({1, victim.tensor.shape[1]});
    victim.tensor.strides = Integers{stride, 1};
    return fmt::format("req_to_token_stride0 must be positive, got {}", stride);
  });
  tensors.on(inputs.back(), "empty", [](Victim& victim) {
    victim.tensor.reshape({0});
    return "lut_len must be positive when has_swa_lut is True";
  });
  tensors.on(out.write_offsets, "length", [](Victim& victim) {
    const int64_t capacity = change_extent(victim, 0, 1) - 1;
    return fmt::format("write_offsets_len must equal write_req_capacity + 1, got {} and {}",
                       victim.tensor.length(), capacity);
  });
  tensors.on(out.seeds, "capacity", [offsets = out.write_offsets](Victim& victim) -> Message {
    const int64_t size = victim.call.tensor("req_pool_indices").length();
    if (size == 0) return std::nullopt;
    const int64_t capacity = victim.draw.pick({size - 1, 0});
    victim.tensor.reshape({capacity});
    victim.call.tensor(offsets.argument).reshape({capacity + 1});
    return fmt::format("bs={} exceeds write_req_capacity={}", size, capacity);
  });
}

}  // namespace

int64_t count_entries(const Integers& rows, const Integers& prefixes, int64_t window) {
  int64_t total = 0;
  for (size_t i = 0; i < rows.size(); ++i) {
    if (rows[i] != 0) total += std::clamp<int64_t>(prefixes[i], 0, window > 0 ? window : kInt64Max);
  }
  return total;
}

BatchSizes generate_batch(Case& call, Draw& draw) {
  const int64_t size = draw.size("requests", draw.extent({2, 12, 300, 3200, 100'000}));
  const int64_t budget = draw.at_scale({4, 300, 2000, 8000, 1'000'000});
  DrawnRequests requests{.prefixes = draw.lengths(size, budget),
                         .extends = draw.lengths(size, budget)};

  // Requests may share a row, since the table is only read.
  const int64_t columns = largest(requests.prefixes) + draw.pick({0, 0, 1, 7});
  const int64_t rows = 2 + draw.extent(std::min(size, 2 * budget / (columns + 1)));
  Draw bulk = draw.fork();
  for (int64_t i = 0; i < size; ++i) requests.rows.push_back(bulk.between(1, rows - 1));
  add_oddities(requests, draw);

  const bool has_mapping = draw.one_in(2);
  const int64_t mapped_slots = 1 + draw.extent(budget);
  int64_t window = draw.pick({0, 0, 0, -1});
  if (has_mapping) {
    call.set(kMapping, random_tokens(DType::kInt64, {mapped_slots}, draw));
    // With a window, a prefix that is longer than the table would no longer overflow the plan, and
    // its entries would be bad data.
    const int64_t width = draw.pick({0, 1 + draw.extent(columns), kInt64Max});
    if (largest(requests.prefixes) <= columns) window = width;
  }

  call.set("req_pool_indices", int64s(requests.rows));
  call.set("prefix_lens", int64s(requests.prefixes));
  call.set("extend_seq_lens", int64s(requests.extends));
  call.set("req_to_token",
           draw_slot_table({rows, columns}, has_mapping ? mapped_slots : kInt32Max, draw));
  call.set("swa_window_size", window);
  if (size <= kSglangMaxPlanBatch)
    set_limits(call, static_cast<Limits>(draw.size("limits", draw.one_in(8) ? 1 : 0)));

  const int64_t entries = std::min(count_entries(requests.rows, requests.prefixes, window), budget);
  const int64_t spare = draw.extent({2, 9, 300, 1100, 5000});
  const int64_t write_capacity = size + draw.pick({0, 0, 1, spare});
  const int64_t verify_capacity =
      draw.pick({entries, entries, entries, entries + 1, entries + spare, entries + spare,
                 std::max<int64_t>(entries - 1, 0), draw.extent(entries)});
  return {.requests = size,
          .write_capacity = draw.size("write_req_capacity", write_capacity),
          .verify_capacity = draw.size("verify_capacity", verify_capacity)};
}

void corrupt_batch(Case& call, Draw& draw) {
  TensorData& table = call.tensor("req_to_token");
  const int64_t size = call.tensor("req_pool_indices").length();
  switch (draw.below(call.has(kMapping) ? 7 : 5)) {
    case 0:
      return corrupt_values(call.tensor("req_pool_indices"), size, table.shape[0], draw);
    case 1:
      return corrupt_values(call.tensor("prefix_lens"), size, table.shape[1] + 1, draw);
    case 2:
      return corrupt_values(call.tensor("extend_seq_lens"), size, int64_t{1} << 62, draw);
    case 3:
      return drop_rows(table, draw);
    case 4:
      return table.reshape({table.shape[0], draw.extent(table.shape[1])});
    case 5:
      return drop_rows(call.tensor(kMapping), draw);
    default:
      return corrupt_values(table, table.count(), call.tensor(kMapping).length(), draw);
  }
}

void move_batch_far(Case& call, int64_t address_space, Draw& draw, std::string_view other_table) {
  TensorData& table = call.tensor("req_to_token");
  const int64_t other_columns = call.has(other_table) ? call.tensor(other_table).shape[1] : 0;
  const int64_t shift = draw_shift(std::max(table.shape[1], other_columns),
                                   4 * (table.shape[1] + other_columns), address_space, draw);
  if (shift == 0) return;
  shift_rows(table, shift);
  if (call.has(other_table)) shift_rows(call.tensor(other_table), shift);
  shift_indices(call.tensor("req_pool_indices"), 1, shift);
}

std::vector<Dimension> batch_dimensions(const std::vector<std::string>& per_request,
                                        const std::string& other_table) {
  Dimension requests{.axes = {{"req_pool_indices"}, {"prefix_lens"}, {"extend_seq_lens"}}};
  for (const std::string& name : per_request) requests.axes.push_back({name});
  return {requests,
          {.axes = {{"req_to_token", 1}, {other_table, 1}},
           .places = {"prefix_lens", other_table + "_valid_lens"}},
          {.axes = {{"req_to_token"}, {other_table}}, .places = {"req_pool_indices"}},
          {.axes = {{std::string(kMapping)}}, .places = {"req_to_token"}}};
}

ByName<Integers> unnamed_rows(const Case& call, std::string_view other_table) {
  Integers named = call.tensor("req_pool_indices").integers();
  std::ranges::sort(named);
  ByName<Integers> unnamed;
  for (const std::string_view table : {std::string_view("req_to_token"), other_table}) {
    if (!call.has(table) || call.tensor(table).rows) continue;
    std::ranges::set_difference(std::views::iota(int64_t{0}, call.tensor(table).length()), named,
                                std::back_inserter(unnamed[std::string(table)]));
  }
  return unnamed;
}

TensorBreakers::Targets batch_inputs() {
  return {{"req_pool_indices"},
          {"prefix_lens"},
          {"extend_seq_lens"},
          {"req_to_token"},
          {std::string(kMapping), "lut_tensor"}};
}

void add_batch_breakers(TensorBreakers& tensors, const BatchOutputs& out, const Target& first) {
  for (const TensorBreakers::Targets& targets : {batch_inputs(), out.all()}) {
    tensors.contiguous(targets);
    tensors.dtype(targets);
    tensors.rank(targets);
    tensors.device(targets, first);
  }
  tensors.length({{"prefix_lens"},
                  {"extend_seq_lens"},
                  out.verify_num_valid,
                  out.enable,
                  out.write_num_valid_reqs});
  add_size_breakers(tensors, out);
}

}  // namespace kvassay::ops
