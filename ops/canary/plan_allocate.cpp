#include "ops/canary/plan_allocate.h"

#include <fmt/format.h>

#include <limits>

#include "harness/generation/breakers.h"
#include "ops/common/specs.h"

namespace kvassay::ops {
namespace {

// `entry_bytes` is the memory that each unit of capacity takes.
void add_capacity_breakers(Breakers& breakers, const std::string& plan, const std::string& name,
                           int64_t entry_bytes) {
  using Bounds = std::numeric_limits<int64_t>;
  const std::string subject = fmt::format("kv-canary: {} {}", plan, name);
  breakers.add(name + ".positive", [=](Case& call, Draw& draw) {
    call.set(name, draw.pick({0, -1, -draw.between(2, 1000), -(int64_t{1} << 32), Bounds::min()}));
    return fmt::format("{} must be positive, got {}", subject, call.integer(name));
  });
  breakers.add(name + ".limit", [=](Case& call, Draw& draw) {
    call.set(name, draw.pick({int64_t{1} << 31, (int64_t{1} << 32) + 1, int64_t{1} << 61,
                              Bounds::max()}));
    return fmt::format("{} must be at most 2147483647, got {}", subject, call.integer(name));
  });
  breakers.add(name + ".memory", [=](Case& call, Draw& draw) {
    if (draw.one_in(3)) {
      call.set(name, int64_t{2'147'483'647});
    } else {
      call.conditions.memory_budget = draw.between(0, entry_bytes * call.integer(name));
    }
    return fmt::format("{}={} does not fit in the device's free memory", subject,
                       call.integer(name));
  });
}

}  // namespace

Spec VerifyPlanAllocateOp::spec() {
  return read_spec(R"({
    "name": "verify_plan_allocate",
    "args": [
      {"name": "verify_capacity", "is": "Int", "values": [1, 4194304]},
      {"name": "verify_slot_indices", "is": "Out", "shape": "verify_capacity",
       "dtypes": ["int64"]}]})");
}

void VerifyPlanAllocateOp::add_breakers(Breakers& breakers) {
  add_capacity_breakers(breakers, "VerifyPlan", "verify_capacity", 32);
}

Spec WritePlanAllocateOp::spec() {
  return read_spec(R"({
    "name": "write_plan_allocate",
    "args": [
      {"name": "write_req_capacity", "is": "Int", "values": [1, 4194304]},
      {"name": "write_seed_slot_indices", "is": "Out", "shape": "write_req_capacity",
       "dtypes": ["int64"]}]})");
}

void WritePlanAllocateOp::add_breakers(Breakers& breakers) {
  add_capacity_breakers(breakers, "WritePlan", "write_req_capacity", 16);
}

}  // namespace kvassay::ops
