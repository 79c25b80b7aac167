#include "ops/canary/plan_offsets.h"

#include <fmt/format.h>

#include "core/arithmetic.h"
#include "harness/generation/tensors.h"
#include "harness/specs/limits_argument.h"
#include "ops/canary/plan_batch.h"

namespace kvassay::ops {
namespace {

int64_t least_scratch(const Case& call) {
  return has_sglang_limits(call) ? 4097 : call.tensor("req_pool_indices").length() + 1;
}

}  // namespace

void PlanOffsetsOp::generate(Case& call, Draw& draw) {
  const BatchSizes sizes = generate_batch(call, draw);
  const int64_t far = draw.pick({kInt32Max, kInt32Max + 1, int64_t{1} << 32, kInt64Max});
  call.set("verify_capacity", draw.one_in(5) ? far : sizes.verify_capacity);
  call.set("out_verify_offsets_scratch",
           unwritten(DType::kInt64, {least_scratch(call) + draw.pick({0, 0, 1, 5})}));
  call.set("out_write_offsets", unwritten(DType::kInt64, {sizes.write_capacity + 1}));
  call.set("out_write_seed_slot_indices", unwritten(DType::kInt64, {sizes.write_capacity}));
  for (const char* name :
       {"out_verify_num_valid", "out_verify_enable", "out_write_num_valid_reqs"}) {
    call.set(name, unwritten(DType::kInt32, {1}));
  }
}

void PlanOffsetsOp::corrupt_indices(Case& call, Draw& draw) { corrupt_batch(call, draw); }

void PlanOffsetsOp::add_far_offsets(Case& call, int64_t address_space, Draw& draw) {
  move_batch_far(call, address_space, draw);
}

ByName<Integers> PlanOffsetsOp::spare_rows(const Case& call) { return unnamed_rows(call); }

void PlanOffsetsOp::add_breakers(Breakers& breakers) {
  TensorBreakers tensors(breakers, "kv-canary: ");
  const Target scratch{"out_verify_offsets_scratch"};
  const BatchOutputs out{{"out_write_offsets"},
                         {"out_write_seed_slot_indices"},
                         {.argument = "out_verify_num_valid", .is_scalar = true},
                         {.argument = "out_verify_enable", .is_scalar = true},
                         {.argument = "out_write_num_valid_reqs", .is_scalar = true}};
  add_batch_breakers(tensors, out, scratch);

  tensors.contiguous({scratch});
  tensors.dtype({scratch});
  tensors.rank({scratch});
  tensors.on(scratch, "least_length", [](Victim& victim) {
    const int64_t least = least_scratch(victim.call);
    victim.tensor.reshape({victim.draw.pick({least - 1, 0})});
    return fmt::format("{} length must be >= {}, got {}", victim.name, least,
                       victim.tensor.length());
  });
  tensors.on({"req_pool_indices"}, "sglang_batch_range", [](Victim& victim) {
    set_limits(victim.call, Limits::kSglang);
    victim.tensor.reshape({victim.draw.pick({4097, 5000, -1})});
    return fmt::format("offsets kernel bs must be in [0, 4096], got {}", victim.tensor.length());
  });
  breakers.add("verify_capacity.negative", [](Case& call, Draw& draw) {
    call.set("verify_capacity", draw.pick({-1, -(int64_t{1} << 32), -kInt64Max - 1}));
    return fmt::format("kv-canary: verify_capacity must be non-negative, got {}",
                       call.integer("verify_capacity"));
  });

  TensorBreakers::Targets outputs = out.all();
  outputs.insert(outputs.begin(), scratch);
  tensors.safe_to_launch({.first = scratch, .inputs = batch_inputs(), .outputs = outputs});
}

std::vector<Dimension> PlanOffsetsOp::dimensions(const Case& /*call*/) {
  std::vector<Dimension> all = batch_dimensions({});
  all.push_back({.axes = {{"out_write_offsets"}, {"out_write_seed_slot_indices"}}});
  all.push_back({.axes = {{"out_verify_offsets_scratch"}}});
  return all;
}

}  // namespace kvassay::ops
