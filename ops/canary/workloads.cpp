#include "ops/canary/workloads.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "core/ops/guard_step.h"
#include "harness/backends/backend.h"
#include "harness/generation/tensors.h"
#include "ops/canary/canary_context.h"
#include "ops/canary/plan_batch.h"
#include "ops/topk/topk_sizes.h"

namespace kvassay::bench {
namespace {

using harness::Case;
using harness::Draw;
using harness::int64s;
using harness::Integers;
using harness::Range;
using harness::TensorData;

constexpr int64_t kPageSlots = 16;
constexpr int64_t kVocabulary = 150'000;
constexpr int64_t kExperts = 256;
// Each grows to the next power of two for a workload that needs more.
constexpr int64_t kVerifyCapacity = 1 << 21;
constexpr int64_t kWriteCapacity = 256;
constexpr int64_t kTopkSlots = 1 << 18;

int64_t capacity_for(int64_t count, int64_t usual) {
  return std::max(static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count))), usual);
}

Draw fixed_draw() { return {1, harness::Scale::kVast}; }

TensorData zeros(DType dtype, Integers shape) {
  return TensorData::filled(dtype, std::move(shape));
}

Integers counting_from(int64_t first, int64_t count) {
  Integers values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

// Random bytes. If few rows are used the others are left out, which spares the checks gigabytes.
TensorData pool_with(DType dtype, Integers shape, Integers used_rows, Draw& draw) {
  std::ranges::sort(used_rows);
  used_rows.erase(std::ranges::unique(used_rows).begin(), used_rows.end());
  if (2 * std::ssize(used_rows) > shape[0]) return random_bytes(dtype, std::move(shape), draw);
  const int64_t rows = std::exchange(shape[0], std::ssize(used_rows));
  TensorData pool = random_bytes(dtype, std::move(shape), draw);
  pool.shape[0] = rows;
  pool.rows = std::move(used_rows);
  return pool;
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

// A batch's requests, with their slots and tokens. Request r has row r + 1.
class Requests {
 public:
  explicit Requests(const Batch& batch) : batch_(batch) {
    Integers pages;
    for (int64_t r = 0; r < count(); ++r) pages.push_back((length(r) - 1) / kPageSlots + 1);
    const Integers first_pages = harness::running_sum(pages);
    // Page 0 holds the padding slot, and goes to no request.
    slot_count_ = (first_pages.back() + 1) * kPageSlots;
    Draw draw = fixed_draw();
    const Integers shuffled = draw.permutation(first_pages.back());
    slots_ = zeros(DType::kInt32, {count() + 1, harness::largest(pages) * kPageSlots});
    tokens_ = random_below(DType::kInt32, slots_.shape, kVocabulary, draw);
    for (int64_t r = 0; r < count(); ++r) {
      for (int64_t p = 0; p < length(r); ++p) {
        const int64_t page = shuffled[first_pages[r] + p / kPageSlots] + 1;
        slots_.set(cell(r, p), page * kPageSlots + p % kPageSlots);
      }
    }
  }

  Case plan() const {
    const Integers rows = counting_from(1, count());
    Case call{.op = "plan"};
    call.set("req_pool_indices", int64s(rows));
    call.set("prefix_lens", int64s(batch_.prefixes));
    call.set("extend_seq_lens", int64s(batch_.new_tokens));
    call.set("req_to_token", slots_);
    call.set("swa_window_size", batch_.window);
    if (batch_.window > 0)
      call.set("full_to_swa_index_mapping", int64s(counting_from(0, slot_count_)));
    Integers lengths;
    for (int64_t r = 0; r < count(); ++r) lengths.push_back(length(r));
    call.set("req_to_verify_expected_tokens", tokens_);
    call.set("req_to_verify_expected_tokens_valid_lens", int64s(lengths));

    const int64_t capacity =
        capacity_for(harness::count_entries(rows, batch_.prefixes, batch_.window), kVerifyCapacity);
    call.set("verify_capacity", capacity);
    for (const char* name : {"verify_slot_indices", "verify_expected_tokens",
                             "verify_expected_positions", "verify_prev_slot_indices"}) {
      call.set(name, zeros(DType::kInt64, {capacity}));
    }
    call.set("write_offsets", zeros(DType::kInt64, {write_capacity() + 1}));
    call.set("write_seed_slot_indices", zeros(DType::kInt64, {write_capacity()}));
    for (const char* name : {"verify_num_valid", "enable", "write_num_valid_reqs"})
      call.set(name, zeros(DType::kInt32, {1}));
    call.expect = {.tensors = {{"enable", TensorData::single(DType::kInt32, 1)}}};
    return call;
  }

  // The write of each request's `positions`, into an empty canary buffer.
  Case write(const auto& positions_of, bool has_seeds, RealKvHashMode mode) const {
    Integers tokens;
    Integers positions;
    Integers slots;
    Integers seeds;
    Integers offsets{0};
    for (int64_t r = 0; r < count(); ++r) {
      const Range range = positions_of(r);
      seeds.push_back(has_seeds && range.begin > 0 ? slots_.get(cell(r, range.begin - 1)) : -1);
      for (int64_t p = range.begin; p < range.end; ++p) {
        tokens.push_back(tokens_.get(cell(r, p)));
        positions.push_back(p);
        slots.push_back(slots_.get(cell(r, p)));
      }
      offsets.push_back(std::ssize(slots));
    }
    offsets.resize(write_capacity() + 1);
    seeds.resize(write_capacity());

    Case call = context(mode, slots);
    call.op = "write";
    call.set("write_offsets", int64s(offsets));
    call.set("write_seed_slot_indices", int64s(seeds));
    call.set("write_num_valid_reqs", TensorData::single(DType::kInt32, count()));
    call.set("enable_chain_position_assert", TensorData::single(DType::kInt32, 1));
    call.set("input_ids", int64s(tokens));
    call.set("positions", int64s(positions));
    call.set("out_cache_loc", int64s(slots));
    return call;
  }

  // The write of the last `tokens` of each prefix, already made.
  Case history(int64_t tokens, RealKvHashMode mode) const {
    const auto positions = [&](int64_t r) {
      return Range{std::max<int64_t>(batch_.prefixes[r] - tokens, 0), batch_.prefixes[r]};
    };
    return evaluated(write(positions, /*has_seeds=*/false, mode));
  }

 private:
  int64_t count() const { return std::ssize(batch_.prefixes); }
  int64_t length(int64_t r) const { return batch_.prefixes[r] + batch_.new_tokens[r]; }
  int64_t cell(int64_t r, int64_t position) const { return (r + 1) * slots_.shape[1] + position; }
  int64_t write_capacity() const { return capacity_for(count(), kWriteCapacity); }

  Case context(RealKvHashMode mode, Integers used) const {
    Case call;
    call.set("canary_buf", zeros(DType::kUint8, {slot_count_, kCanarySlotBytes}));
    call.set("kernel_kind", int64_t{0});
    call.set("violation_ring", zeros(DType::kInt64, {1024, kViolationFields}));
    call.set("violation_write_index", zeros(DType::kInt32, {1}));
    call.set("slot_run_counter", zeros(DType::kInt64, {1}));
    call.set("kernel_run_counter", zeros(DType::kInt64, {1}));
    call.set("real_kv_hash_mode", static_cast<int64_t>(mode));
    call.expect = {.tensors = {{"violation_write_index", zeros(DType::kInt32, {1})}}};

    const KvPool& pool = batch_.pool;
    const Integers shape{slot_count_ / pool.page_size,
                         pool.page_size * pool.slot_bytes + pool.page_padding};
    for (int64_t& slot : used) slot /= pool.page_size;
    Draw draw = fixed_draw();
    for (int64_t i = 0; mode != RealKvHashMode::kNone && i < pool.sources; ++i) {
      call.set(harness::source_key(i, "tensor"), pool_with(DType::kUint8, shape, used, draw));
      call.set(harness::source_key(i, "page_size"), pool.page_size);
      call.set(harness::source_key(i, "num_bytes_per_token"), pool.slot_bytes);
      call.set(harness::source_key(i, "read_bytes"), pool.slot_bytes);
    }
    return call;
  }

  const Batch& batch_;
  int64_t slot_count_;
  TensorData slots_;
  TensorData tokens_;
};

// A host buffer, and `count` shuffled slots of it.
Integers add_host_buffer(Case& call, int64_t count, const TopkModel& model, Draw& draw) {
  const int64_t rows = capacity_for(count, kTopkSlots);
  Integers slots = draw.permutation(rows);
  slots.resize(count);
  call.set("host_buffer",
           on_host(pool_with(DType::kInt32, {rows, model.layers, model.k}, slots, draw)));
  return slots;
}

}  // namespace

Batch Batch::even(std::string name, int64_t requests, int64_t prefix, int64_t new_tokens,
                  int64_t window) {
  return {std::move(name), Integers(requests, prefix), Integers(requests, new_tokens), window};
}

Case scatter_case(const Integers& lengths) {
  Draw draw = fixed_draw();
  const Integers offsets = harness::running_sum(lengths);
  Case call{.op = "scatter_req_token_ids"};
  call.set("flat_in", random_below(DType::kInt64, {offsets.back()}, kVocabulary, draw));
  call.set("offsets", int64s(offsets));
  call.set("req_pool_indices", int64s(draw.permutation(std::ssize(lengths))));
  call.set("pool_out", zeros(DType::kInt32, {std::ssize(lengths), harness::largest(lengths)}));
  return call;
}

Case plan_case(const Batch& batch) { return Requests(batch).plan(); }

Case verify_case(const Batch& batch, RealKvHashMode mode) {
  const Requests requests(batch);
  Case call = requests.history(
      batch.window > 0 ? batch.window + 1 : harness::largest(batch.prefixes), mode);
  call.op = "verify";
  std::erase_if(call.args,
                [&](const auto& entry) { return !op_of(call).find_parameter(entry.first); });
  const Case plan = evaluated(requests.plan());
  for (const char* name :
       {"verify_slot_indices", "verify_expected_tokens", "verify_expected_positions",
        "verify_prev_slot_indices", "verify_num_valid", "enable"}) {
    call.set(name, plan.tensor(name));
  }
  call.set("check_verify_expected_token", true);
  return call;
}

Case write_case(const Batch& batch, RealKvHashMode mode) {
  const Requests requests(batch);
  const auto positions = [&](int64_t r) {
    return Range{batch.prefixes[r], batch.prefixes[r] + batch.new_tokens[r]};
  };
  Case call = requests.write(positions, /*has_seeds=*/true, mode);
  call.set("canary_buf", requests.history(1, RealKvHashMode::kNone).tensor("canary_buf"));
  return call;
}

Case step_case(const Batch& batch, RealKvHashMode mode) {
  const Requests requests(batch);
  const auto from = [&](int64_t tokens_back) {
    return [&batch, tokens_back](int64_t r) {
      return Range{std::max<int64_t>(batch.prefixes[r] - tokens_back, 0),
                   batch.prefixes[r] + batch.new_tokens[r]};
    };
  };
  const auto all_read =
      from(batch.window > 0 ? batch.window + 1 : harness::largest(batch.prefixes));
  Case call = evaluated(requests.write(all_read, /*has_seeds=*/false, mode));
  call.set("k_tail", call.tensor("canary_buf"));
  call.set("k_head",
           evaluated(requests.write(all_read, false, RealKvHashMode::kNone)).tensor("canary_buf"));
  const Case inputs = requests.write(from(0), /*has_seeds=*/true, RealKvHashMode::kNone);
  for (const char* name : {"input_ids", "positions", "out_cache_loc"})
    call.set(name, inputs.tensor(name));
  // The new slots are for the step to stamp.
  for (const int64_t slot : inputs.tensor("out_cache_loc").integers()) {
    for (const char* name : {"k_head", "k_tail"})
      std::fill_n(call.tensor(name).at(slot * kCanarySlotBytes), kCanarySlotBytes, std::byte{0});
  }

  call.args.merge(requests.plan().args);
  call.op = "guard_step";
  std::erase_if(call.args,
                [&](const auto& entry) { return !op_of(call).find_parameter(entry.first); });
  call.set("enable_chain_position_assert", true);
  call.set("violation_ring", zeros(DType::kInt64, {1024, kGuardViolationFields}));
  call.set("violation_count", zeros(DType::kInt64, {1}));
  for (const char* name : {"slot_run_counter", "kernel_run_counter"})
    call.set(name, zeros(DType::kInt64, {kKernelKinds}));
  call.expect = {.tensors = {{"violation_count", zeros(DType::kInt64, {1})}}};
  return call;
}

Case capture_case(int64_t tokens, const TopkModel& model) {
  Draw draw = fixed_draw();
  Case call{.op = "topk_capture"};
  call.set("device_buffer", zeros(DType::kInt32, {tokens, model.layers, model.kd}));
  call.set("layer_id", model.layers / 2);
  call.set("topk_indices", random_below(DType::kInt32, {tokens, model.kd}, kExperts, draw));
  return call;
}

Case commit_case(int64_t tokens, const TopkModel& model) {
  Draw draw = fixed_draw();
  Case call{.op = "topk_commit"};
  call.set("device_buffer",
           random_below(DType::kInt32, {tokens, model.layers, model.kd}, kExperts, draw));
  call.set("out_cache_loc", int64s(add_host_buffer(call, tokens, model, draw)));
  return call;
}

Case get_case(int64_t seqlen, const TopkModel& model) {
  Draw draw = fixed_draw();
  Case call{.op = "topk_get"};
  TensorData table = TensorData::list(DType::kInt32, add_host_buffer(call, seqlen, model, draw));
  table.reshape({1, seqlen});
  call.set("req_to_token", std::move(table));
  call.set("req_pool_idx", int64_t{0});
  call.set("seqlen", seqlen);
  return call;
}

}  // namespace kvassay::bench
