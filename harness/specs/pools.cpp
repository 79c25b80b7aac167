#include "harness/specs/pools.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

#include "core/arithmetic.h"

namespace kvassay::harness {
namespace {

constexpr std::string_view kSources = "real_kv_sources";
constexpr std::string_view kSlotTable = "req_to_token";
constexpr std::string_view kTokenTable = "req_to_verify_expected_tokens";
constexpr std::string_view kMapping = "full_to_swa_index_mapping";

// An argument of one of these names is a pool in every op that has it.
constexpr std::array<std::string_view, 10> kPools{
    kSlotTable,   kTokenTable, "pool_out", "device_buffer", "host_buffer",
    "canary_buf", "k_head",    "k_tail",   "v_head",        "v_tail"};

// The arguments of write and guard_step that have a value for each token.
constexpr std::array<std::string_view, 5> kTokenLists{
    "input_ids", "positions", "out_cache_loc", "expected_input_tokens", "expected_input_positions"};

int64_t length_of(const TensorData& tensor) {
  return tensor.shape.empty() ? 0 : std::max<int64_t>(tensor.length(), 0);
}

void append(Integers& to, const Integers& more) { to.insert(to.end(), more.begin(), more.end()); }

// Columns `begin` to `end` of one row, as far as the tensor has them. A row that a sparse tensor
// does not hold is all zeros, for which one zero stands.
Integers cells(const TensorData& tensor, int64_t row, int64_t begin, int64_t end) {
  const int64_t width = tensor.row_count();
  begin = std::max<int64_t>(begin, 0);
  end = std::min(end, width);
  if (is_float(tensor.dtype) || row < 0 || row >= length_of(tensor) || begin >= end) return {};
  if (tensor.rows) {
    const auto held = std::ranges::lower_bound(*tensor.rows, row);
    if (held == tensor.rows->end() || *held != row) return {0};
    row = held - tensor.rows->begin();
  }
  Integers values;
  for (int64_t column = begin; column < end; ++column)
    values.push_back(tensor.get(row * width + column));
  return values;
}

// The first `count` values of a list of indices.
Integers indices(const Case& call, std::string_view name, int64_t count = kInt64Max) {
  const TensorData& tensor = call.tensor(name);
  if (is_float(tensor.dtype)) return {};
  Integers values = tensor.integers();
  if (!tensor.rows) values.resize(std::clamp<int64_t>(count, 0, std::ssize(values)));
  if (tensor.rows && std::ssize(*tensor.rows) < length_of(tensor)) values.push_back(0);
  return values;
}

int64_t scalar(const Case& call, std::string_view name) {
  const Integers values = indices(call, name);
  return values.empty() ? 0 : values.front();
}

Integers slots_of_a_step(const Case& call) {
  Integers slots = indices(call, "out_cache_loc");
  const TensorData& requests = call.tensor("req_pool_indices");
  std::map<int64_t, int64_t> prefixes;  // By row, since many requests may name one row.
  for (int64_t held = 0; held < requests.count() && !requests.shape.empty(); ++held) {
    const int64_t request = requests.coordinates(held)[0];
    const Integers row = cells(requests, request, 0, 1);
    const Integers prefix = cells(call.tensor("prefix_lens"), request, 0, 1);
    if (!row.empty() && !prefix.empty()) prefixes[row[0]] = std::max(prefixes[row[0]], prefix[0]);
  }
  for (const auto& [row, prefix] : prefixes)
    append(slots, cells(call.tensor(kSlotTable), row, 0, prefix));
  if (!call.has(kMapping)) return slots;
  Integers mapped;
  for (const int64_t slot : slots) append(mapped, cells(call.tensor(kMapping), slot, 0, 1));
  return mapped;
}

// The KV slots that a call of verify, write or guard_step names.
Integers named_slots(const Case& call) {
  if (call.op == "guard_step") return slots_of_a_step(call);
  if (call.op == "verify") {
    const int64_t entries = scalar(call, "verify_num_valid");
    Integers slots = indices(call, "verify_slot_indices", entries);
    append(slots, indices(call, "verify_prev_slot_indices", entries));
    return slots;
  }
  Integers slots = indices(call, "out_cache_loc");
  append(slots, indices(call, "write_seed_slot_indices", scalar(call, "write_num_valid_reqs")));
  return slots;
}

Integers named_pages(const Case& call, const std::string& source) {
  const int64_t page_size = call.integer(source.substr(0, source.find('.')) + ".page_size");
  if (page_size < 1) return {};
  Integers pages = named_slots(call);
  for (int64_t& slot : pages) slot = slot < 0 ? -1 : slot / page_size;
  return pages;
}

// The top-k ops use this many rows at the start of device_buffer.
int64_t batch_rows(const Case& call) {
  const TensorData& batch =
      call.tensor(call.has("topk_indices") ? "topk_indices" : "out_cache_loc");
  return std::min(length_of(batch), length_of(call.tensor("device_buffer")));
}

Integers rows_of_the_batch(const Case& call) {
  Integers rows(batch_rows(call));
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

// In any order, and with any that repeat or lie outside the pool.
Integers mentioned_rows(const Case& call, const std::string& pool) {
  if (call.op == "topk_get") {
    const int64_t request = call.integer("req_pool_idx");
    if (pool == kSlotTable) return {request};
    return cells(call.tensor(kSlotTable), request,
                 call.has("start_len") ? call.integer("start_len") : 0,
                 saturating_add(call.integer("seqlen"), -1));
  }
  if (pool == kSlotTable || pool == kTokenTable || pool == "pool_out")
    return indices(call, "req_pool_indices");
  if (pool == "device_buffer") return rows_of_the_batch(call);
  if (pool == "host_buffer") return indices(call, "out_cache_loc");
  return pool.starts_with(kSources) ? named_pages(call, pool) : named_slots(call);
}

// Empty unless the call has the list, and holds all of it.
Integers boundaries(const Case& call, std::string_view name) {
  if (!call.has(name)) return {};
  const TensorData& list = call.tensor(name);
  return list.count() == length_of(list) ? indices(call, name) : Integers();
}

int64_t distance(int64_t begin, int64_t end) {
  begin = std::max<int64_t>(begin, 0);
  return std::max(begin, end) - begin;
}

// The keys of a sequence without queries are never read.
int64_t count_attended_keys(const Case& call) {
  const Integers queries = boundaries(call, "cu_seqlens_q");
  const Integers keys = boundaries(call, "cu_seqlens_k");
  if (keys.empty() || keys.size() != queries.size()) return kInt64Max;
  int64_t count = 0;
  for (size_t i = 1; i < keys.size(); ++i) {
    if (queries[i] != queries[i - 1]) count = saturating_add(count, distance(keys[i - 1], keys[i]));
  }
  return count;
}

// A kernel may read the tokens of each request whose offsets are sound, and those from the first
// offset to the last. It never follows a bad offset that lies between them.
int64_t count_written_tokens(const Case& call, int64_t tokens) {
  Integers offsets = boundaries(call, "write_offsets");
  if (offsets.empty()) return kInt64Max;
  const int64_t requests = scalar(call, "write_num_valid_reqs");
  offsets.resize(std::clamp<int64_t>(requests, 0, std::ssize(offsets) - 1) + 1);
  int64_t first = std::clamp<int64_t>(offsets.front(), 0, tokens);
  int64_t last = std::clamp<int64_t>(offsets.back(), 0, tokens);
  for (size_t i = 1; i < offsets.size(); ++i) {
    if (offsets[i - 1] < 0 || offsets[i] <= offsets[i - 1] || offsets[i] > tokens) continue;
    first = std::min(first, offsets[i - 1]);
    last = std::max(last, offsets[i]);
  }
  return distance(first, last);
}

}  // namespace

std::vector<std::string> pools_of(const Case& call) {
  std::vector<std::string> pools;
  for (const std::string_view name : kPools) {
    if (call.has(name)) pools.emplace_back(name);
  }
  for (int64_t i = 0, count = call.item_count(kSources); i < count; ++i)
    pools.push_back(item_key(kSources, i, "tensor"));
  return pools;
}

bool is_pool(const Case& call, std::string_view name) {
  return call.has(name) && (std::ranges::count(kPools, name) > 0 || name.starts_with(kSources));
}

Integers named_rows(const Case& call, const std::string& pool) {
  Integers rows = mentioned_rows(call, pool);
  const int64_t length = length_of(call.tensor(pool));
  std::erase_if(rows, [&](int64_t row) { return row < 0 || row >= length; });
  std::ranges::sort(rows);
  rows.erase(std::ranges::unique(rows).begin(), rows.end());
  return rows;
}

int64_t count_named_rows(const Case& call, const std::string& pool) {
  return pool == "device_buffer" ? batch_rows(call) : std::ssize(named_rows(call, pool));
}

int64_t count_bounded_rows(const Case& call, std::string_view name, const TensorData& tensor) {
  int64_t rows = kInt64Max;
  if (call.op == "attention_varlen" && (name == "k" || name == "v"))
    rows = count_attended_keys(call);
  if (call.op == "write" && std::ranges::count(kTokenLists, name) > 0)
    rows = count_written_tokens(call, length_of(tensor));
  // A step is refused, and reads nothing, if its lists of tokens differ in length.
  if (call.op == "guard_step" && std::ranges::count(kTokenLists, name) > 0)
    rows = std::min(length_of(call.tensor("input_ids")), length_of(call.tensor("positions")));
  return std::min(rows, length_of(tensor));
}

}  // namespace kvassay::harness
