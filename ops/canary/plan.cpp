#include "ops/canary/plan.h"

#include <fmt/format.h>

#include "core/arithmetic.h"
#include "harness/generation/tensors.h"
#include "harness/specs/limits_argument.h"
#include "ops/canary/plan_batch.h"

namespace kvassay::ops {
namespace {

constexpr const char* kTokens = "req_to_verify_expected_tokens";
constexpr const char* kValidLens = "req_to_verify_expected_tokens_valid_lens";

void generate_token_table(Case& call, int64_t requests, Draw& draw) {
  const Integers table = call.tensor("req_to_token").shape;
  const int64_t columns = draw.pick({table[1], table[1] + 2, draw.extent(table[1])});
  const int64_t odds = draw.pick({0, 8, 2});
  Draw bulk = draw.fork();
  Integers valid_lens(requests, columns);
  for (int64_t& length : valid_lens) {
    if (bulk.one_in(odds)) length = bulk.pick({bulk.extent(columns), 0, -1, -kInt64Max - 1});
  }

  // Lengths without a table are allowed, and ignored.
  const int64_t style = draw.below(8);
  if (style >= 2) call.set(kValidLens, int64s(valid_lens));
  if (style >= 3) call.set(kTokens, random_tokens(DType::kInt32, {table[0], columns}, draw));
  call.set("kv_token_id_vs_position_offset",
           draw.pick({0, 0, 0, 1, 1, -1, draw.between(-columns, columns), draw.wild_index(1)}));
}

Target output(const std::string& name, bool is_scalar = false) {
  return {.argument = name, .label = "out_" + name, .is_scalar = is_scalar};
}

void add_leading_breakers(Breakers& breakers, TensorBreakers& tensors) {
  tensors.on({"req_pool_indices"}, "sglang_batch_limit", [](Victim& victim) {
    set_limits(victim.call, Limits::kSglang);
    victim.tensor.reshape({victim.draw.pick({4097, 5000})});
    return fmt::format(
        "launch_canary_plan_kernels supports at most bs=4096 reqs per launch, got bs={}. Bump "
        "_PLAN_BS_BLOCK_SIZE if real workloads need this.",
        victim.tensor.length());
  });
  tensors.on({"req_pool_indices"}, "sglang_batch_range", [](Victim& victim) {
    set_limits(victim.call, Limits::kSglang);
    victim.tensor.reshape({-1});
    return "offsets kernel bs must be in [0, 4096], got -1";
  });
  breakers.add("full_to_swa_index_mapping.required", [](Case& call, Draw& draw) {
    call.erase("full_to_swa_index_mapping");
    call.set("swa_window_size", draw.pick({1, 128, int64_t{1} << 32}));
    return "kv-canary: launch_canary_plan_kernels requires full_to_swa_index_mapping when "
           "swa_window_size > 0";
  });
  breakers.add("verify_capacity.mismatch", [](Case& call, Draw& draw) {
    const int64_t length = call.integer("verify_capacity");
    call.set("verify_capacity", length + draw.pick({1, -1, int64_t{1} << 32}));
    return fmt::format(
        "kv-canary: launch_canary_plan_kernels verify_capacity={} does not match "
        "verify_plan_out.verify_slot_indices.shape[0]={}",
        call.integer("verify_capacity"), length);
  });
  breakers.add("verify_capacity.negative", [](Case& call, Draw& draw) {
    const int64_t capacity = draw.between(-9, -1);
    call.set("verify_capacity", capacity);
    call.tensor("verify_slot_indices").reshape({capacity});
    return fmt::format("kv-canary: verify_capacity must be non-negative, got {}", capacity);
  });
}

}  // namespace

void PlanOp::generate(Case& call, Draw& draw) {
  const BatchSizes sizes = generate_batch(call, draw);
  generate_token_table(call, sizes.requests, draw);
  call.set("verify_capacity", sizes.verify_capacity);
  for (const char* name : {"verify_slot_indices", "verify_expected_tokens",
                           "verify_expected_positions", "verify_prev_slot_indices"}) {
    call.set(name, unwritten(DType::kInt64, {sizes.verify_capacity}));
  }
  call.set("write_offsets", unwritten(DType::kInt64, {sizes.write_capacity + 1}));
  call.set("write_seed_slot_indices", unwritten(DType::kInt64, {sizes.write_capacity}));
  for (const char* name : {"verify_num_valid", "enable", "write_num_valid_reqs"}) {
    call.set(name, unwritten(DType::kInt32, {1}));
  }
}

void PlanOp::corrupt_indices(Case& call, Draw& draw) {
  if (!call.has(kTokens) || !draw.one_in(3)) return corrupt_batch(call, draw);
  TensorData& tokens = call.tensor(kTokens);
  TensorData& valid_lens = call.tensor(kValidLens);
  switch (draw.below(3)) {
    case 0:
      return drop_rows(tokens, draw);
    case 1:
      return tokens.reshape({tokens.shape[0], draw.extent(tokens.shape[1])});
    default:
      return corrupt_values(valid_lens, valid_lens.length(), tokens.shape[1] + 1, draw);
  }
}

void PlanOp::add_far_offsets(Case& call, int64_t address_space, Draw& draw) {
  move_batch_far(call, address_space, draw, kTokens);
}

ByName<Integers> PlanOp::spare_rows(const Case& call) { return unnamed_rows(call, kTokens); }

Work PlanOp::work(const Case& call) {
  const TensorData& rows = call.tensor("req_pool_indices");
  const int64_t entries = count_entries(rows.integers(), call.tensor("prefix_lens").integers(),
                                        call.integer("swa_window_size"));
  const int64_t entry_bytes = 32 + 4 + (call.has("req_to_verify_expected_tokens") ? 4 : 0) +
                              (call.has("full_to_swa_index_mapping") ? 8 : 0);
  const bool fits = entries <= call.integer("verify_capacity");
  return {.device_bytes = (fits ? entries * entry_bytes : 0) + 40 * rows.length()};
}

void PlanOp::add_breakers(Breakers& breakers) {
  TensorBreakers tensors(breakers, "kv-canary: ");
  const Target first{"verify_slot_indices", "out_verify_offsets_scratch"};
  const Target slots = output("verify_slot_indices");
  const Target tokens{kTokens};
  const Target valid_lens{.argument = kValidLens, .needs = kTokens};
  const TensorBreakers::Targets other_entries{output("verify_expected_tokens"),
                                              output("verify_expected_positions"),
                                              output("verify_prev_slot_indices")};
  const BatchOutputs out{output("write_offsets"),
                         output("write_seed_slot_indices"),
                         output("verify_num_valid", true),
                         {.argument = "enable", .label = "out_verify_enable", .is_scalar = true},
                         output("write_num_valid_reqs", true)};

  add_leading_breakers(breakers, tensors);
  add_batch_breakers(tensors, out, first);
  tensors.on(valid_lens, "required", [](Victim& victim) {
    victim.call.erase(kValidLens);
    return "launch_plan_entries_kernel requires req_to_verify_expected_tokens_valid_lens when "
           "req_to_verify_expected_tokens is set";
  });
  for (const TensorBreakers::Targets& targets : {{slots, tokens, valid_lens}, other_entries}) {
    tensors.contiguous(targets);
    tensors.dtype(targets);
    tensors.rank(targets);
  }
  tensors.length(other_entries);
  tensors.length({valid_lens});
  tensors.device(other_entries, first);
  tensors.device({tokens, valid_lens}, first);

  TensorBreakers::Operands operands{.first = first, .inputs = batch_inputs(), .outputs = {slots}};
  operands.inputs.insert(operands.inputs.end(), {tokens, valid_lens});
  for (const TensorBreakers::Targets& targets : {other_entries, out.all()}) {
    operands.outputs.insert(operands.outputs.end(), targets.begin(), targets.end());
  }
  tensors.safe_to_launch(operands);
}

std::vector<Dimension> PlanOp::dimensions(const Case& /*call*/) {
  std::vector<Dimension> all = batch_dimensions({kValidLens}, kTokens);
  all.push_back({.axes = {{"write_offsets"}, {"write_seed_slot_indices"}}});
  all.push_back({.axes = {{"verify_slot_indices"},
                          {"verify_expected_tokens"},
                          {"verify_expected_positions"},
                          {"verify_prev_slot_indices"}},
                 .places = {"verify_capacity"}});
  return all;
}

}  // namespace kvassay::ops
