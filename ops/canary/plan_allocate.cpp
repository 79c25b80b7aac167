#include "ops/canary/plan_allocate.h"

#include <fmt/format.h>

#include <limits>

#include "harness/generation/breakers.h"

namespace kvassay::ops {
namespace {

int64_t draw_capacity(Draw& draw) { return 1 + draw.extent({3, 100, 5000, 50'000, 4'000'000}); }

// `entry_bytes` is what one more of capacity costs.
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

void VerifyPlanAllocateOp::generate(Case& call, Draw& draw) {
  call.set("verify_capacity", draw_capacity(draw));
}

void VerifyPlanAllocateOp::add_breakers(Breakers& breakers) {
  add_capacity_breakers(breakers, "VerifyPlan", "verify_capacity", 32);
}

void WritePlanAllocateOp::generate(Case& call, Draw& draw) {
  call.set("write_req_capacity", draw_capacity(draw));
}

void WritePlanAllocateOp::add_breakers(Breakers& breakers) {
  add_capacity_breakers(breakers, "WritePlan", "write_req_capacity", 16);
}

}  // namespace kvassay::ops
