// Each kernel of the gate routes as the reference does, on the routers of real models.
#include "core/ops/moe_gate.h"
#include "harness/generation/reals.h"
#include "harness/judging/run_case.h"
#include "tests/device/on_device.h"

namespace kvassay::testing {
namespace {

struct Router {
  int64_t experts;
  int64_t groups;
  int64_t kept_groups;
  int64_t topk;
};

// With few `levels`, many scores are equal. With 0, they are all unlike.
harness::Case gate_call(const Router& router, Scoring scoring, DType dtype, int64_t levels,
                        harness::Draw& draw) {
  constexpr int64_t kTokens = 7;
  const auto value = [&](int64_t /*index*/) {
    return levels == 0 ? harness::about_normal(draw) : static_cast<double>(draw.below(levels));
  };
  harness::Case call{.op = "moe_gate"};
  call.set("scores", harness::real_tensor(dtype, {kTokens, router.experts}, value));
  call.set("bias", harness::real_tensor(dtype, {router.experts}, value));
  call.set("topk", router.topk);
  call.set("scoring_func", static_cast<int64_t>(scoring));
  call.set("renormalize", true);
  call.set("num_expert_group", router.groups);
  call.set("topk_group", router.kept_groups);
  call.set("num_token_non_padded", harness::TensorData::single(DType::kInt32, kTokens - 1));
  call.set("topk_weights", harness::TensorData::filled(DType::kFloat32, {kTokens, router.topk}));
  call.set("topk_ids", harness::TensorData::filled(DType::kInt32, {kTokens, router.topk}));
  return call;
}

class Gate : public OnDevice, public ::testing::WithParamInterface<const char*> {};

TEST_P(Gate, RoutesLikeTheReference) {
  harness::Draw draw(1, harness::Scale::kSmall);
  for (const Router& router : {Router{256, 8, 4, 8},
                               {160, 8, 3, 6},
                               {256, 1, 1, 16},
                               {128, 1, 1, 8},
                               {160, 1, 1, 6},
                               {60, 1, 1, 4},
                               {8, 1, 1, 2},
                               {48, 3, 2, 3}}) {
    for (const Scoring scoring : {Scoring::kSigmoid, Scoring::kSoftmax, Scoring::kSqrtSoftplus}) {
      for (const int64_t levels : {0, 1, 9}) {
        const DType dtype = draw.dtype({DType::kFloat32, DType::kFloat16, DType::kBfloat16});
        harness::Case call = gate_call(router, scoring, dtype, levels, draw);
        call.conditions.variant = GetParam();
        const harness::Verdict verdict = harness::run_case(call, *backend);
        EXPECT_EQ(verdict.status, harness::Verdict::Status::kPassed)
            << router.experts << " experts, " << levels << " levels: " << verdict.fault.what << "\n"
            << verdict.fault.details;
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Variants, Gate, ::testing::Values("teams", "shortlist", "rounds"),
                         [](const auto& info) { return std::string(info.param); });

}  // namespace
}  // namespace kvassay::testing
