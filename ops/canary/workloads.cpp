#include "ops/canary/workloads.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include <fmt/format.h>

#include "core/ops/guard_step.h"
#include "harness/backends/backend.h"
#include "harness/generation/tensors.h"
#include "ops/canary/canary_context.h"
#include "ops/canary/plan_batch.h"
#include "ops/common/workload_parts.h"

namespace kvassay::ops {
namespace {

constexpr int64_t kPageSlots = 16;
constexpr int64_t kVocabulary = 150'000;
// Each grows to the next power of two for a workload that needs more.
constexpr int64_t kVerifyCapacity = 1 << 21;
constexpr int64_t kWriteCapacity = 256;

Integers counting_from(int64_t first, int64_t count) {
  Integers values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

// Runs the call on the reference, and leaves its outputs in it.
Case evaluated(Case call) {
  const Op& op = op_of(call);
  const Layout layout(op, call, Packing::kGuarded);
  const Image image(layout);
  if (const auto refusal = make_reference_backend()->run(op, image).refusal) throw Error(*refusal);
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
    const Integers first_pages = running_sum(pages);
    // Page 0 holds the padding slot, and goes to no request.
    slot_count_ = (first_pages.back() + 1) * kPageSlots;
    Draw draw = fixed_draw();
    const Integers shuffled = draw.permutation(first_pages.back());
    slots_ = zeros(DType::kInt32, {count() + 1, largest(pages) * kPageSlots});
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
        capacity_for(count_entries(rows, batch_.prefixes, batch_.window), kVerifyCapacity);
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

  // Returns a call that writes the positions `positions_of(r)` of each request r into an empty
  // canary buffer.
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

  // Returns a write of the last `tokens` of each prefix, which has already been run on the
  // reference.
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
      call.set(source_key(i, "tensor"), pool_with(DType::kUint8, shape, used, draw));
      call.set(source_key(i, "page_size"), pool.page_size);
      call.set(source_key(i, "num_bytes_per_token"), pool.slot_bytes);
      call.set(source_key(i, "read_bytes"), pool.slot_bytes);
    }
    return call;
  }

  const Batch& batch_;
  int64_t slot_count_;
  TensorData slots_;
  TensorData tokens_;
};

using enum RealKvHashMode;

// How many times as fast as SGLang's kernel ours is meant to be.
double target_of(const std::string& name) {
  static const ByName<double> targets{
      {"scatter/8x512", 5},
      {"scatter/256x4096", 35},
      {"scatter/511x8192", 40},
      {"plan/decode-small", 3.5},
      {"plan/decode", 1.8},
      {"plan/decode-swa", 3},
      {"verify/decode/none", 1.7},
      {"verify/decode/partial", 1.6},
      {"verify/decode/all", 1.6},
      {"verify/decode-small/all", 2.5},
      {"write/decode/none", 1.1},
      {"write/decode/all", 1.4},
      {"write/prefill/none", 2.4},
      {"write/prefill/all", 160},
      {"write/prefill-chunked/all", 150},
      {"step/decode-small/none", 3.5},
      {"step/decode/none", 4},
      {"step/decode-long/all", 1.7},
      {"step/prefill/none", 4.5},
      {"step/prefill/all", 150},
  };
  const auto found = targets.find(name);
  return found != targets.end() ? found->second : kNoSlower;
}

std::vector<Batch> batches() {
  return {Batch::even("decode-small", 8, 1024, 1),
          Batch::even("decode", 256, 4096, 1),
          Batch::even("decode-long", 32, 32768, 1),
          Batch::even("decode-swa", 256, 4096, 1, 128),
          Batch::even("prefill", 1, 0, 16384),
          Batch::even("prefill-chunked", 8, 8192, 2048),
          {"ragged", ragged(100, 1, 4093), ragged(100, 1, 131), 0, {.slot_bytes = 1152}},
          {"speculative", ragged(64, 100, 2039), Integers(64, 5), 0, {2, 576, 16, 64}},
          {"crowd", ragged(2000, 1, 251), Integers(2000, 1), 0, {4, 256, 4}}};
}

class Catalogue {
 public:
  Catalogue() {
    add_scatter("8x512", Integers(8, 512));
    add_scatter("256x4096", Integers(256, 4096));
    add_scatter("511x8192", Integers(511, 8192));
    add_scatter("ragged", ragged(256, 1, 8191));
    add_scatter("short", ragged(511, 1, 61));
    add_scatter("511x81920", Integers(511, 81920));

    const Batch decode_x10 = Batch::even("decode-x10", 2560, 4096, 1);
    for (const Batch& batch : batches()) add_plan(batch);
    add_plan(decode_x10);
    add_all_batches("verify", verify_case);
    add_hashed("verify", verify_case, decode_x10, kNone);
    add_hashed("verify", verify_case, Batch::even("decode-small-x10", 80, 1024, 1), kAll);
    add_all_batches("write", write_case);
    add_hashed("write", write_case, Batch::even("decode-x10", 2560, 409, 1), kAll);
    add_hashed("write", write_case, Batch::even("prefill-x10", 1, 0, 163840), kNone);
    add_all_batches("step", step_case);
    add_hashed("step", step_case, decode_x10, kNone);
  }

  std::vector<Workload> workloads;

 private:
  void add(std::string_view op, const std::string& name, std::function<Case()> build) {
    workloads.push_back({name, std::string(op), std::move(build), target_of(name)});
  }
  void add_scatter(const std::string& name, const Integers& lengths) {
    add("scatter_req_token_ids", "scatter/" + name, [=] { return scatter_case(lengths); });
  }
  void add_plan(const Batch& batch) {
    add("plan", "plan/" + batch.name, [=] { return plan_case(batch); });
  }
  void add_hashed(std::string_view op, decltype(&write_case) build, const Batch& batch,
                  RealKvHashMode mode) {
    add(op == "step" ? "guard_step" : op,
        fmt::format("{}/{}/{}", op, batch.name, kRealKvHashModeNames.at(static_cast<size_t>(mode))),
        [=] { return build(batch, mode); });
  }
  void add_all_batches(std::string_view op, decltype(&write_case) build) {
    for (const Batch& batch : batches()) {
      for (const RealKvHashMode mode : {kNone, kPartial, kAll}) add_hashed(op, build, batch, mode);
    }
  }
};

}  // namespace

Batch Batch::even(std::string name, int64_t requests, int64_t prefix, int64_t new_tokens,
                  int64_t window) {
  return {std::move(name), Integers(requests, prefix), Integers(requests, new_tokens), window};
}

Case scatter_case(const Integers& lengths) {
  Draw draw = fixed_draw();
  const Integers offsets = running_sum(lengths);
  Case call{.op = "scatter_req_token_ids"};
  call.set("flat_in", random_below(DType::kInt64, {offsets.back()}, kVocabulary, draw));
  call.set("offsets", int64s(offsets));
  call.set("req_pool_indices", int64s(draw.permutation(std::ssize(lengths))));
  call.set("pool_out", zeros(DType::kInt32, {std::ssize(lengths), largest(lengths)}));
  return call;
}

Case plan_case(const Batch& batch) { return Requests(batch).plan(); }

Case verify_case(const Batch& batch, RealKvHashMode mode) {
  const Requests requests(batch);
  Case call = requests.history(batch.window > 0 ? batch.window + 1 : largest(batch.prefixes), mode);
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
  const auto all_read = from(batch.window > 0 ? batch.window + 1 : largest(batch.prefixes));
  Case call = evaluated(requests.write(all_read, /*has_seeds=*/false, mode));
  call.set("k_tail", call.tensor("canary_buf"));
  call.set("k_head",
           evaluated(requests.write(all_read, false, RealKvHashMode::kNone)).tensor("canary_buf"));
  const Case inputs = requests.write(from(0), /*has_seeds=*/true, RealKvHashMode::kNone);
  for (const char* name : {"input_ids", "positions", "out_cache_loc"})
    call.set(name, inputs.tensor(name));
  // Clear the new slots, which the step itself has to write.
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

std::vector<Workload> canary_workloads() { return Catalogue().workloads; }

}  // namespace kvassay::ops
