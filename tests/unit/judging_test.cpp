// The judge is shown results that are wrong, and results that differ only as the contract allows.
#include <gmock/gmock.h>

#include <algorithm>
#include <functional>

#include "harness/files/case_file.h"
#include "harness/generation/tensors.h"
#include "harness/judging/run_case.h"
#include "ops/canary/canary_context.h"
#include "tests/support/files.h"

namespace kvassay::harness {
namespace {

using Tamper = std::function<void(const Binding&)>;

class TamperingBackend : public Backend {
 public:
  explicit TamperingBackend(Tamper tamper) : tamper_(std::move(tamper)) {}

  std::string_view name() const override { return "tampering"; }
  std::string device() const override { return ""; }
  int64_t workspace_bytes(const Op&, const Layout&) const override { return 0; }
  Result run(const Op& op, const Image& image) override {
    Result result = make_reference_backend()->run(op, image);
    tamper_(image.binding());
    return result;
  }

 private:
  Tamper tamper_;
};

std::string judge(const Case& call, const Tamper& tamper = [](const Binding&) {}) {
  TamperingBackend backend(tamper);
  const Verdict verdict = run_case(call, backend);
  return verdict.status == Verdict::Status::kPassed ? "passed" : verdict.fault.what;
}

// Adds to the element that lies `index` places after the tensor's first.
template <class T = int64_t>
Tamper add_to(const char* tensor, int64_t index, T amount = 1) {
  return [=](const Binding& memory) { memory.tensor(tensor).as<T>()[index] += amount; };
}

Case scatter() {
  Case call = read_case(testing::kScatterCase);
  call.expect.reset();
  return call;
}

TensorData int32(int64_t value) { return TensorData::single(DType::kInt32, value); }

Case canary_call(const char* op, int64_t ring_rows) {
  Case call{.op = op};
  call.set("canary_buf", TensorData::filled(DType::kUint8, {8, 32}));
  call.set("kernel_kind", int64_t{3});
  call.set("violation_ring", unwritten(DType::kInt64, {ring_rows, 8}));
  call.set("violation_write_index", int32(0));
  call.set("slot_run_counter", int64s({0}));
  call.set("kernel_run_counter", int64s({0}));
  return call;
}

// Each entry expects a position that its empty slot does not hold.
Case failing_verify(const Integers& slots, int64_t ring_rows) {
  Case call = canary_call("verify", ring_rows);
  call.set("verify_slot_indices", int64s(slots));
  call.set("verify_expected_tokens", int64s(Integers(slots.size(), -1)));
  call.set("verify_expected_positions", int64s(Integers(slots.size(), 5)));
  call.set("verify_prev_slot_indices", int64s(Integers(slots.size(), 0)));
  call.set("verify_num_valid", int32(std::ssize(slots)));
  call.set("enable", int32(1));
  return call;
}

// Two requests of two tokens each.
Case write(const Integers& slots, const Integers& seeds) {
  Case call = canary_call("write", 4);
  call.set("write_offsets", int64s({0, 2, 4}));
  call.set("write_seed_slot_indices", int64s(seeds));
  call.set("write_num_valid_reqs", int32(2));
  call.set("enable_chain_position_assert", int32(0));
  call.set("input_ids", int64s({10, 11, 12, 13}));
  call.set("positions", int64s({0, 1, 2, 3}));
  call.set("out_cache_loc", int64s(slots));
  return call;
}

Tamper change_slot(int64_t slot, ops::SlotWord word) {
  return add_to("canary_buf", slot * 4 + word);
}

TEST(Judging, SeesEveryKindOfStrayWrite) {
  EXPECT_EQ(judge(scatter()), "passed");
  EXPECT_EQ(judge(scatter(), add_to<int32_t>("pool_out", 3)), "wrong values in pool_out");
  EXPECT_EQ(judge(scatter(), add_to<int32_t>("pool_out", 4)), "a write past the end of pool_out");
  EXPECT_EQ(judge(scatter(), add_to<int32_t>("pool_out", -1)),
            "a write before the start of pool_out");
  EXPECT_EQ(judge(scatter(), add_to("flat_in", 0)), "the input flat_in was changed");
  EXPECT_EQ(judge(scatter(), add_to<int32_t>("status", 0)), "wrong values in status");
  Case padded = scatter();
  padded.tensor("pool_out").strides = Integers{3, 1};
  EXPECT_EQ(judge(padded, add_to<int32_t>("pool_out", 2)), "a write in a gap of pool_out");
}

TEST(Judging, ARefusedCallMayChangeNothing) {
  Case call = scatter();
  call.tensor("offsets").reshape({2});
  EXPECT_EQ(judge(call), "passed");
  EXPECT_EQ(judge(call, add_to<int32_t>("pool_out", 0)),
            "in a refused call, wrong values in pool_out");
}

TEST(Judging, BadDataFreesTheOutputsButNotTheStatusOrTheGuards) {
  Case call = scatter();
  call.tensor("req_pool_indices").set(0, 2);
  EXPECT_EQ(judge(call, add_to<int32_t>("pool_out", 0)), "passed");
  EXPECT_EQ(judge(call, add_to<int32_t>("status", 0, -1)), "wrong values in status");
  EXPECT_EQ(judge(call, add_to<int32_t>("pool_out", 4)), "a write past the end of pool_out");
}

TEST(Judging, AContestedCellHoldsEitherTokenAndNoOther) {
  Case call = scatter();
  call.set("req_pool_indices", int64s({0, 0}));
  EXPECT_EQ(judge(call, add_to<int32_t>("pool_out", 0, 7 - 1)), "passed");
  EXPECT_EQ(judge(call, add_to<int32_t>("pool_out", 0, 1)), "wrong values in pool_out");
}

TEST(Judging, HoldsACaseToWhatItExpects) {
  const auto expecting = [](std::string_view expect) {
    const std::string_view text = testing::kScatterCase;
    return judge(read_case(std::string(text.substr(0, text.find("\"expect\""))) +
                           "\"expect\": " + std::string(expect) + "}"));
  };
  EXPECT_EQ(
      expecting(R"({"tensors": {"pool_out": {"dtype": "int32", "shape": [2, 2], "fill": 1}}})"),
      "in what the case expects, wrong values in pool_out");
  EXPECT_EQ(expecting(R"({"tensors": {"pool_out": {"dtype": "int32", "shape": [4]}}})"),
            "pool_out has the wrong dtype or shape");
  EXPECT_EQ(expecting(R"({"error": {}})"), "a call ran that should be refused");
  EXPECT_EQ(expecting(R"({"bad_data": true})"), "the data is valid, but the case expects bad data");

  Case refused = scatter();
  refused.tensor("offsets").reshape({2});
  refused.expect = Expectation{.error = ExpectedError{.kind = ErrorKind::kTypeError}};
  EXPECT_EQ(judge(refused), "the wrong error was raised");
}

TEST(Judging, RingRowsMayComeInAnyOrderButEachOnlyOnce) {
  const Case call = failing_verify({1, 2, 3}, 4);
  const auto swap_rows = [](const Binding& memory) {
    auto* ring = memory.tensor("violation_ring").as<int64_t>();
    std::swap_ranges(ring, ring + 8, ring + 16);
  };
  EXPECT_EQ(judge(call, swap_rows), "passed");
  EXPECT_EQ(judge(call, add_to("violation_ring", 1)), "a wrong row in violation_ring");
  EXPECT_EQ(judge(call, add_to("violation_ring", 3 * 8)), "wrong values in violation_ring");
  EXPECT_EQ(judge(call, add_to<int32_t>("violation_write_index", 0, -1)),
            "the wrong number of violations");
  EXPECT_EQ(judge(call, add_to("slot_run_counter", 0)), "wrong values in slot_run_counter");
}

TEST(Judging, AnyOfTheViolationsMayBeTheOneThatFits) {
  EXPECT_EQ(judge(failing_verify({1, 2, 3}, 1), add_to<int64_t>("violation_ring", 1, 2)), "passed");
  EXPECT_EQ(judge(failing_verify({1, 2, 3}, 1), add_to<int64_t>("violation_ring", 1, 3)),
            "a wrong row in violation_ring");
}

TEST(Judging, ABadIndexMustStillBeReportedAndTheCallCounted) {
  const Case call = failing_verify({99, 2}, 4);
  EXPECT_EQ(judge(call, add_to("violation_ring", 8 + 2)), "passed");
  EXPECT_EQ(judge(call, add_to("violation_ring", 1)), "a wrong row in violation_ring");
  EXPECT_EQ(judge(call, add_to("violation_ring", 7)), "a violation is missing");
  EXPECT_EQ(judge(call, add_to("kernel_run_counter", 0)), "wrong values in kernel_run_counter");
}

TEST(Judging, AnExpectedRingOnBadDataMayHoldAnyRowsThatFitButOnlyInTheirPlace) {
  const auto expecting = [](const Integers& slots, const Integers& ring) {
    Case call = failing_verify(slots, std::ssize(ring) / 8);
    TensorData rows = int64s(ring);
    rows.reshape({std::ssize(ring) / 8, 8});
    call.expect = Expectation{.bad_data = true, .tensors = {{"violation_ring", rows}}};
    return judge(call);
  };
  EXPECT_EQ(expecting({98, 99}, {3, 99, 5, -1, -1, 0, 0, 64}), "passed");
  EXPECT_EQ(expecting({98, 99}, {3, 97, 5, -1, -1, 0, 0, 64}),
            "in what the case expects, a wrong row in violation_ring");
  Integers late(8, -777);
  late.insert(late.end(), {3, 99, 5, -1, -1, 0, 0, 64});
  EXPECT_EQ(expecting({99}, late), "in what the case expects, a violation is missing");
}

TEST(Judging, BadOffsetsInOneRequestDoNotExcuseAnothersBadSlot) {
  Case call = write({99, 2, 3, 4}, {-1, -1});
  call.tensor("write_offsets").set(2, 5);
  EXPECT_EQ(judge(call), "passed");
  EXPECT_EQ(judge(call, add_to("violation_ring", 1)), "a violation is missing");
}

TEST(Judging, OnlyASlotThatIsNamedTwiceIsFree) {
  const Case call = write({1, 2, 2, 3}, {-1, -1});
  EXPECT_EQ(judge(call, change_slot(2, ops::kToken)), "passed");
  EXPECT_EQ(judge(call, change_slot(3, ops::kPrevHash)), "wrong values in canary_buf");
}

TEST(Judging, OnlyTheChainOfARacedSeedIsFree) {
  const Case raced = write({1, 2, 3, 4}, {-1, 2});
  EXPECT_EQ(judge(raced, change_slot(4, ops::kPrevHash)), "passed");
  EXPECT_EQ(judge(raced, change_slot(4, ops::kToken)), "wrong values in canary_buf");
  EXPECT_EQ(judge(raced, change_slot(2, ops::kPrevHash)), "wrong values in canary_buf");
  EXPECT_EQ(judge(write({1, 2, 3, 4}, {-1, 4}), change_slot(3, ops::kPrevHash)),
            "wrong values in canary_buf");
}

}  // namespace
}  // namespace kvassay::harness
