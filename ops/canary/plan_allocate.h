#pragma once

#include "ops/canary/plan_fields.h"
#include "ops/descriptor.h"

namespace kvassay::harness {

template <class Plan>
struct PlanAllocateOp : DescriptorDefaults {
  static constexpr int kFuzzWeight = 1;

  static std::vector<Dimension> dimensions(const Case& /*call*/) { return {}; }
  static std::vector<Case> simpler_calls(const Case& call) {
    std::vector<Case> calls;
    for (const auto& [name, value] : call.args)
      calls.emplace_back(call).set(name, std::get<int64_t>(value) / 2);
    return calls;
  }
  static bool can_capture(const Case& /*call*/) { return false; }

  static std::vector<std::string_view> returned() {
    std::vector<std::string_view> names;
    auto add = [&](std::string_view name, const Tensor&, const Traits&) { names.push_back(name); };
    Plan plan;
    harness::fields(plan, add, {});
    return names;
  }

  // The invocation's allocator keeps the memory alive.
  static void hand_over(Owned<Plan> plan, Invocation& invocation) {
    auto add = [&](std::string_view name, const Tensor& tensor, const Traits&) {
      invocation.returned.push_back({name, tensor, /*has_values=*/name == "enable"});
    };
    harness::fields(plan, add, {});
  }
};

struct VerifyPlanAllocateOp : PlanAllocateOp<VerifyPlan> {
  using Args = VerifyPlanAllocateArgs;
  static constexpr std::string_view kName = "verify_plan_allocate";
  static constexpr std::string_view kSummary = "allocates the tensors of a VerifyPlan";

  static void fields(Args& args, auto& field) { field("verify_capacity", args.verify_capacity); }
  static void generate(Case& call, Draw& draw);
  static void add_breakers(Breakers& breakers);

  static void run_reference(const Args& args, Invocation& invocation) {
    hand_over(reference::verify_plan_allocate(args, invocation.allocator), invocation);
  }
  static void run_kernel(const Args& args, const auto& options, Invocation& invocation) {
    hand_over(verify_plan_allocate(args, invocation.allocator, options), invocation);
  }
};

struct WritePlanAllocateOp : PlanAllocateOp<WritePlan> {
  using Args = WritePlanAllocateArgs;
  static constexpr std::string_view kName = "write_plan_allocate";
  static constexpr std::string_view kSummary = "allocates the tensors of a WritePlan";

  static void fields(Args& args, auto& field) {
    field("write_req_capacity", args.write_req_capacity);
  }
  static void generate(Case& call, Draw& draw);
  static void add_breakers(Breakers& breakers);

  static void run_reference(const Args& args, Invocation& invocation) {
    hand_over(reference::write_plan_allocate(args, invocation.allocator), invocation);
  }
  static void run_kernel(const Args& args, const auto& options, Invocation& invocation) {
    hand_over(write_plan_allocate(args, invocation.allocator, options), invocation);
  }
};

}  // namespace kvassay::harness
