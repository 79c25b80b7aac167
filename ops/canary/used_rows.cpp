// Which rows of their tensors the canary ops use.
#include <algorithm>
#include <array>
#include <map>

#include "core/arithmetic.h"
#include "ops/canary/canary_context.h"
#include "ops/canary/guard_step.h"
#include "ops/canary/plan.h"
#include "ops/canary/plan_offsets.h"
#include "ops/canary/scatter_req_token_ids.h"
#include "ops/canary/verify.h"
#include "ops/canary/write.h"
#include "ops/common/index_lists.h"

namespace kvassay::ops {
namespace {

constexpr std::string_view kSlotTable = "req_to_token";

// The arguments of write and guard_step that have a value for each token.
constexpr std::array<std::string_view, 5> kTokenLists{
    "input_ids", "positions", "out_cache_loc", "expected_input_tokens", "expected_input_positions"};

void append(Integers& to, const Integers& more) { to.insert(to.end(), more.begin(), more.end()); }

PoolRows rows_of_requests(const Case& call) { return {indices_in(call, "req_pool_indices")}; }

// A canary buffer has a row for each slot, and a KV source has one for each page of slots.
PoolRows rows_of_slots(const Case& call, const std::string& pool, Integers slots) {
  if (!pool.starts_with(kSources)) return {std::move(slots)};
  const int64_t page_size = call.integer(pool.substr(0, pool.find('.')) + ".page_size");
  if (page_size < 1) return {};
  for (int64_t& slot : slots) slot = slot < 0 ? -1 : slot / page_size;
  return {std::move(slots)};
}

Integers slots_of_a_step(const Case& call) {
  Integers slots = indices_in(call, "out_cache_loc");
  const TensorData& requests = call.tensor("req_pool_indices");
  std::map<int64_t, int64_t> prefixes;  // By row, since many requests may name one row.
  for (int64_t held = 0; held < requests.count() && !requests.shape.empty(); ++held) {
    const int64_t request = requests.coordinates(held)[0];
    const Integers row = row_cells(requests, request, 0, 1);
    const Integers prefix = row_cells(call.tensor("prefix_lens"), request, 0, 1);
    if (!row.empty() && !prefix.empty()) prefixes[row[0]] = std::max(prefixes[row[0]], prefix[0]);
  }
  for (const auto& [row, prefix] : prefixes)
    append(slots, row_cells(call.tensor(kSlotTable), row, 0, prefix));
  if (!call.has(kMapping)) return slots;
  Integers mapped;
  for (const int64_t slot : slots) append(mapped, row_cells(call.tensor(kMapping), slot, 0, 1));
  return mapped;
}

// A kernel may read the tokens of each request whose offsets are sound, and those from the first
// offset to the last. It never follows a bad offset that lies between them.
int64_t count_written_tokens(const Case& call, int64_t tokens) {
  Integers offsets = boundaries_in(call, "write_offsets");
  if (offsets.empty()) return kInt64Max;
  const int64_t requests = first_index_in(call, "write_num_valid_reqs");
  offsets.resize(std::clamp<int64_t>(requests, 0, std::ssize(offsets) - 1) + 1);
  int64_t first = std::clamp<int64_t>(offsets.front(), 0, tokens);
  int64_t last = std::clamp<int64_t>(offsets.back(), 0, tokens);
  for (size_t i = 1; i < offsets.size(); ++i) {
    if (offsets[i - 1] < 0 || offsets[i] <= offsets[i - 1] || offsets[i] > tokens) continue;
    first = std::min(first, offsets[i - 1]);
    last = std::max(last, offsets[i]);
  }
  return length_between(first, last);
}

}  // namespace

PoolRows ScatterOp::pool_rows(const Case& call, const std::string& /*pool*/) {
  return rows_of_requests(call);
}

PoolRows PlanOffsetsOp::pool_rows(const Case& call, const std::string& /*pool*/) {
  return rows_of_requests(call);
}

PoolRows PlanOp::pool_rows(const Case& call, const std::string& /*pool*/) {
  return rows_of_requests(call);
}

PoolRows VerifyOp::pool_rows(const Case& call, const std::string& pool) {
  const int64_t entries = first_index_in(call, "verify_num_valid");
  Integers slots = indices_in(call, "verify_slot_indices", entries);
  append(slots, indices_in(call, "verify_prev_slot_indices", entries));
  return rows_of_slots(call, pool, std::move(slots));
}

PoolRows WriteOp::pool_rows(const Case& call, const std::string& pool) {
  Integers slots = indices_in(call, "out_cache_loc");
  append(slots,
         indices_in(call, "write_seed_slot_indices", first_index_in(call, "write_num_valid_reqs")));
  return rows_of_slots(call, pool, std::move(slots));
}

int64_t WriteOp::most_rows_used(const Case& call, std::string_view tensor) {
  if (std::ranges::count(kTokenLists, tensor) == 0) return kInt64Max;
  return count_written_tokens(call, row_count_of(call.tensor(tensor)));
}

PoolRows GuardStepOp::pool_rows(const Case& call, const std::string& pool) {
  if (pool == kSlotTable || pool == kTokenTable) return rows_of_requests(call);
  return rows_of_slots(call, pool, slots_of_a_step(call));
}

// A step is refused, and reads nothing, if its lists of tokens differ in length.
int64_t GuardStepOp::most_rows_used(const Case& call, std::string_view tensor) {
  if (std::ranges::count(kTokenLists, tensor) == 0) return kInt64Max;
  return std::min(row_count_of(call.tensor("input_ids")), row_count_of(call.tensor("positions")));
}

}  // namespace kvassay::ops
