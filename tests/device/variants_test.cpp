// A kernel that takes no call cannot fail, so no other test would miss it.
#include "optimized/variants.h"

#include <algorithm>
#include <ranges>

#include "harness/judging/run_case.h"
#include "tests/device/on_device.h"

namespace kvassay::testing {
namespace {

class EveryVariant : public OnDevice {};

TEST_F(EveryVariant, TakesSomeGeneratedCall) {
  for (const Variant& variant : kVariants) {
    if (variant.needs_hopper) continue;
    const auto takes_call = [&](uint64_t seed) {
      harness::Draw draw(seed << 20, harness::Scale::kSmall);
      harness::Case call = harness::require_op(variant.op).generate(draw);
      call.conditions.variant = variant.name;
      const harness::Verdict verdict = run_case(call, *backend);
      return verdict.status == harness::Verdict::Status::kPassed && verdict.variant == variant.name;
    };
    EXPECT_TRUE(std::ranges::any_of(std::views::iota(0U, 300U), takes_call))
        << variant.op << ": " << variant.name;
  }
}

}  // namespace
}  // namespace kvassay::testing
