#include "bench/workloads.h"

#include <fmt/format.h>

#include <numeric>
#include <utility>

#include "harness/backends/backend.h"
#include "harness/generation/tensors.h"
#include "harness/ops/canary_context.h"

namespace kvassay::bench {
namespace {

using harness::Case;
using harness::Draw;
using harness::int64s;
using harness::Integers;
using harness::TensorData;

constexpr int64_t kPageSlots = 16;
constexpr int64_t kVerifyCapacity = int64_t{1} << 21;
constexpr int64_t kWriteCapacity = 256;
constexpr int64_t kKvBytes = 2048;
constexpr int64_t kVocabulary = 150'000;

Draw fixed_draw() { return {1, harness::Scale::kVast}; }

TensorData zeros(DType dtype, Integers shape) {
  return TensorData::filled(dtype, std::move(shape));
}

Integers counting_from(int64_t first, int64_t count) {
  Integers values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

// Runs the call on the reference, and leaves its outputs in it.
Case evaluated(Case call) {
  const harness::Op& op = op_of(call);
  const harness::Layout layout(op, call, harness::Packing::kGuarded);
  const harness::Image image(layout);
  if (const auto refusal = harness::make_reference_backend()->run(op, image).refusal)
    throw Error(*refusal);
  for (auto& [name, value] : call.args) {
    if (op.traits_of(name).is_output) value = image.binding().load(name);
  }
  return call;
}

int64_t pages_each(const Batch& batch) {
  return (batch.prefix + batch.new_tokens + kPageSlots - 1) / kPageSlots;
}

// Page 0 holds the padding slot, and goes to no request.
int64_t slot_count(const Batch& batch) {
  return (batch.requests * pages_each(batch) + 1) * kPageSlots;
}

TensorData slot_table(const Batch& batch) {
  const int64_t columns = pages_each(batch) * kPageSlots;
  const Integers pages = fixed_draw().permutation(batch.requests * pages_each(batch));
  TensorData table = zeros(DType::kInt32, {batch.requests + 1, columns});
  for (int64_t i = 0; i < batch.requests * columns; ++i) {
    table.set(columns + i, (pages[i / kPageSlots] + 1) * kPageSlots + i % kPageSlots);
  }
  return table;
}

// An empty canary buffer, and what else `write` and `verify` both take.
Case context_case(const Batch& batch, RealKvHashMode mode) {
  Case call;
  call.set("canary_buf", zeros(DType::kUint8, {slot_count(batch), kCanarySlotBytes}));
  call.set("kernel_kind", int64_t{0});
  call.set("violation_ring", zeros(DType::kInt64, {1024, kViolationFields}));
  call.set("violation_write_index", zeros(DType::kInt32, {1}));
  call.set("slot_run_counter", zeros(DType::kInt64, {1}));
  call.set("kernel_run_counter", zeros(DType::kInt64, {1}));
  call.set("real_kv_hash_mode", static_cast<int64_t>(mode));
  call.expect = {.tensors = {{"violation_write_index", zeros(DType::kInt32, {1})}}};
  if (mode == RealKvHashMode::kNone) return call;

  Draw draw = fixed_draw();
  call.set(harness::source_key(0, "tensor"),
           random_bytes(DType::kUint8, {slot_count(batch), kKvBytes}, draw));
  call.set(harness::source_key(0, "page_size"), int64_t{1});
  call.set(harness::source_key(0, "num_bytes_per_token"), kKvBytes);
  call.set(harness::source_key(0, "read_bytes"), kKvBytes);
  return call;
}

// Makes `call` the write of `count` tokens of each request, from position `first` on.
void add_write(Case& call, const Batch& batch, int64_t first, int64_t count) {
  const Case plan = plan_case(batch);
  const TensorData& table = plan.tensor("req_to_token");
  Integers tokens;
  Integers positions;
  Integers slots;
  Integers seeds;
  for (int64_t request = 0; request < batch.requests; ++request) {
    const int64_t row = (request + 1) * table.shape[1];
    seeds.push_back(first > 0 ? table.get(row + first - 1) : -1);
    for (int64_t position = first; position < first + count; ++position) {
      tokens.push_back(plan.tensor("req_to_verify_expected_tokens").get(row + position));
      positions.push_back(position);
      slots.push_back(table.get(row + position));
    }
  }
  Integers offsets = harness::running_sum(Integers(batch.requests, count));
  offsets.resize(kWriteCapacity + 1);
  seeds.resize(kWriteCapacity);

  call.op = "write";
  call.set("write_offsets", int64s(offsets));
  call.set("write_seed_slot_indices", int64s(seeds));
  call.set("write_num_valid_reqs", TensorData::single(DType::kInt32, batch.requests));
  call.set("enable_chain_position_assert", TensorData::single(DType::kInt32, 1));
  call.set("input_ids", int64s(tokens));
  call.set("positions", int64s(positions));
  call.set("out_cache_loc", int64s(slots));
}

Case context_with_prefixes(const Batch& batch, RealKvHashMode mode) {
  Case call = context_case(batch, mode);
  Case history = call;
  add_write(history, batch, 0, batch.prefix);
  call.set("canary_buf", evaluated(std::move(history)).tensor("canary_buf"));
  return call;
}

}  // namespace

Case scatter_case(int64_t requests, int64_t tokens_each) {
  Draw draw = fixed_draw();
  Case call{.op = "scatter_req_token_ids"};
  call.set("flat_in", random_below(DType::kInt64, {requests * tokens_each}, kVocabulary, draw));
  call.set("offsets", int64s(harness::running_sum(Integers(requests, tokens_each))));
  call.set("req_pool_indices", int64s(draw.permutation(requests)));
  call.set("pool_out", zeros(DType::kInt32, {requests, tokens_each}));
  return call;
}

Case plan_case(const Batch& batch) {
  Draw draw = fixed_draw();
  Case call{.op = "plan"};
  call.set("req_pool_indices", int64s(counting_from(1, batch.requests)));
  call.set("prefix_lens", int64s(Integers(batch.requests, batch.prefix)));
  call.set("extend_seq_lens", int64s(Integers(batch.requests, batch.new_tokens)));
  call.set("req_to_token", slot_table(batch));
  call.set("swa_window_size", batch.window);
  if (batch.window > 0)
    call.set("full_to_swa_index_mapping", int64s(counting_from(0, slot_count(batch))));
  call.set("req_to_verify_expected_tokens",
           random_below(DType::kInt32, call.tensor("req_to_token").shape, kVocabulary, draw));
  call.set("req_to_verify_expected_tokens_valid_lens",
           int64s(Integers(batch.requests, batch.prefix + batch.new_tokens)));

  call.set("verify_capacity", kVerifyCapacity);
  for (const char* name : {"verify_slot_indices", "verify_expected_tokens",
                           "verify_expected_positions", "verify_prev_slot_indices"}) {
    call.set(name, zeros(DType::kInt64, {kVerifyCapacity}));
  }
  call.set("write_offsets", zeros(DType::kInt64, {kWriteCapacity + 1}));
  call.set("write_seed_slot_indices", zeros(DType::kInt64, {kWriteCapacity}));
  for (const char* name : {"verify_num_valid", "enable", "write_num_valid_reqs"}) {
    call.set(name, zeros(DType::kInt32, {1}));
  }
  call.expect = {.tensors = {{"enable", TensorData::single(DType::kInt32, 1)}}};
  return call;
}

Case verify_case(const Batch& batch, RealKvHashMode mode) {
  Case call = context_with_prefixes(batch, mode);
  call.op = "verify";
  const Case plan = evaluated(plan_case(batch));
  for (const char* name :
       {"verify_slot_indices", "verify_expected_tokens", "verify_expected_positions",
        "verify_prev_slot_indices", "verify_num_valid", "enable"}) {
    call.set(name, plan.tensor(name));
  }
  call.set("check_verify_expected_token", true);
  return call;
}

Case write_case(const Batch& batch, RealKvHashMode mode) {
  Case call = context_with_prefixes(batch, mode);
  add_write(call, batch, batch.prefix, batch.new_tokens);
  return call;
}

std::vector<Workload> all_workloads() {
  constexpr Batch kDecodeSmall{"decode-small", 8, 1024, 1};
  constexpr Batch kDecode{"decode", 256, 4096, 1};
  constexpr Batch kDecodeSwa{"decode-swa", 256, 4096, 1, 128};
  constexpr Batch kPrefill{"prefill", 1, 0, 16384};
  constexpr Batch kPrefillChunked{"prefill-chunked", 8, 8192, 2048};
  using enum RealKvHashMode;

  std::vector<Workload> workloads;
  const auto add_scatter = [&](int64_t requests, int64_t tokens) {
    workloads.push_back({fmt::format("scatter_req_token_ids/{}x{}", requests, tokens),
                         [=] { return scatter_case(requests, tokens); }});
  };
  const auto add_hashed = [&](std::string_view op, const Batch& batch, RealKvHashMode mode) {
    constexpr std::array<std::string_view, 3> kModes{"none", "partial", "all"};
    workloads.push_back(
        {fmt::format("{}/{}/{}", op, batch.name, kModes.at(static_cast<size_t>(mode))),
         [=] { return (op == "verify" ? verify_case : write_case)(batch, mode); }});
  };
  add_scatter(8, 512);
  add_scatter(256, 4096);
  add_scatter(511, 8192);
  for (const Batch& batch : {kDecodeSmall, kDecode, kDecodeSwa}) {
    workloads.push_back({fmt::format("plan/{}", batch.name), [=] { return plan_case(batch); }});
  }
  for (const RealKvHashMode mode : {kNone, kPartial, kAll}) add_hashed("verify", kDecode, mode);
  add_hashed("verify", kDecodeSmall, kAll);
  for (const Batch& batch : {kDecode, kPrefill}) {
    for (const RealKvHashMode mode : {kNone, kAll}) add_hashed("write", batch, mode);
  }
  add_hashed("write", kPrefillChunked, kAll);
  return workloads;
}

}  // namespace kvassay::bench
