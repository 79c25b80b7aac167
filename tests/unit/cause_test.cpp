#include "campaign/findings/cause.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "campaign/findings/cause_json.h"
#include "campaign/findings/triage.h"
#include "harness/files/case_file.h"
#include "harness/shrinking/probing.h"
#include "tests/support/files.h"

namespace kvassay::campaign {
namespace {

using harness::Case;
using harness::Fault;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pair;
using ::testing::SizeIs;

Fault wrong_values() { return {"wrong values in pool_out", "1 of 4 differ"}; }

// A scatter of four tokens for two requests.
Case small_call() {
  Case call = harness::read_case(testing::kScatterCase);
  call.expect.reset();
  return call;
}

Failure failure_of(const Case& call, const Fault& fault = wrong_values()) {
  return {call.op, harness::CallKind::kValid, fault, call};
}

// The needs that probing finds for a call, on a kernel that fails whenever `is_wrong`.
harness::Needs needs_of(const std::function<bool(const Case&)>& is_wrong,
                        const Case& failing = small_call()) {
  const auto run = [&](const Case& call) {
    return is_wrong(call) ? harness::Outcome::kFails : harness::Outcome::kPasses;
  };
  return harness::find_needs(failing, harness::features_of(failing),
                             {.run = run, .is_late = [] { return false; }});
}

int64_t tokens_of(const Case& call) { return call.tensor("flat_in").length(); }
int64_t requests_of(const Case& call) { return call.tensor("req_pool_indices").length(); }

Cause cause_with_requests(int64_t requests, const Fault& fault = wrong_values()) {
  return cause_of(failure_of(small_call(), fault),
                  {{.feature = "requests", .low = requests, .high = requests}});
}

TEST(Probing, FindsAnExactSizeAThresholdAndAPeriod) {
  EXPECT_EQ(describe(needs_of([](const Case&) { return true; })), "");
  EXPECT_EQ(describe(needs_of([](const Case& call) { return requests_of(call) == 2; })),
            "requests = 2");
  EXPECT_EQ(describe(needs_of([](const Case& call) { return tokens_of(call) >= 3; })),
            "tokens >= 3");
  EXPECT_EQ(describe(needs_of([](const Case& call) { return tokens_of(call) % 8 == 4; })),
            "tokens = 4 plus any multiple of 8");
}

TEST(Probing, FindsAFaultAtTheFirstOrTheLastIndex) {
  const auto names_row = [](const Case& call, int64_t row) {
    return std::ranges::count(call.tensor("req_pool_indices").integers(), row) > 0;
  };
  const auto on_first = [&](const Case& call) { return names_row(call, 0); };
  const auto on_last = [&](const Case& call) {
    return names_row(call, call.tensor("pool_out").shape[0] - 1);
  };
  EXPECT_EQ(describe(needs_of(on_first)), "requests >= 2 and a 0 in req_pool_indices");
  EXPECT_EQ(describe(needs_of(on_last)), "the last index in req_pool_indices");
}

TEST(Probing, FindsAFaultOnAnEmptyRequest) {
  Case call = small_call();
  call.tensor("offsets").set(1, 0);
  const auto has_empty_request = [](const Case& each) {
    const harness::Integers sums = each.tensor("offsets").integers();
    return std::ranges::adjacent_find(sums) != sums.end();
  };
  EXPECT_THAT(describe(needs_of(has_empty_request, call)),
              HasSubstr("a request's length in offsets = 0"));
}

TEST(Needs, AreAlikeIfTwoSizesKeepTheirRatio) {
  const auto grouped = [](int64_t kv_heads, int64_t heads) {
    return harness::Needs{{.feature = "kv_heads", .low = kv_heads, .high = kv_heads},
                          {.feature = "heads", .low = heads}};
  };
  EXPECT_TRUE(are_alike(grouped(2, 4), grouped(3, 6)));
  EXPECT_FALSE(are_alike(grouped(2, 4), grouped(3, 9)));
  EXPECT_FALSE(are_alike(grouped(2, 2), grouped(3, 3)));
}

TEST(KnownFinding, CoversAFailureThatMeetsItsNeeds) {
  Triage triage;
  triage.know("old", "scatter_req_token_ids", cause_with_requests(2));
  triage.add(failure_of(small_call()));
  EXPECT_THAT(triage.findings(), IsEmpty());
  EXPECT_THAT(triage.known_hits(), ElementsAre(Pair("old", 1)));
}

TEST(Cause, CoversTheWholeProductOfSizesThatItsPatternsShow) {
  const auto with_sizes = [](int64_t tokens, int64_t heads) {
    return cause_of(failure_of(small_call()),
                    {{.feature = "tokens", .low = tokens}, {.feature = "heads", .low = heads}});
  };
  const auto covers = [](const Cause& cause, int64_t tokens, int64_t heads) {
    return cause.covers(
        {cause.patterns.front().symptom, {.numbers = {{"tokens", {tokens}}, {"heads", {heads}}}}});
  };
  Cause product = with_sizes(12, 11);
  EXPECT_FALSE(covers(product, 65, 2));
  absorb(product, with_sizes(26, 5));
  EXPECT_TRUE(covers(product, 65, 2));
  EXPECT_FALSE(covers(product, 64, 2));

  Cause capped = with_sizes(100, 99);
  absorb(capped, with_sizes(99, 100));
  EXPECT_FALSE(covers(capped, 10'000, 2));
}

TEST(KnownFinding, CoversNoOtherCallOrSymptom) {
  Triage triage;
  triage.know("other call", "scatter_req_token_ids", cause_with_requests(3));
  triage.know("other symptom", "scatter_req_token_ids",
              cause_with_requests(2, {"wrong values in status", ""}));
  triage.add(failure_of(small_call()));
  EXPECT_THAT(triage.findings(), SizeIs(1));
  EXPECT_THAT(triage.known_hits(), IsEmpty());
}

TEST(KnownFinding, DoesNotCoverACaseThatPassedBefore) {
  Triage triage;
  triage.know("old", "scatter_req_token_ids", cause_with_requests(2));
  Failure regression = failure_of(small_call());
  regression.passed_before = true;
  triage.add(regression);
  EXPECT_THAT(triage.findings(), SizeIs(1));
}

TEST(KnownFinding, FollowsItsLineWhenTheSourceIsEdited) {
  const auto raised = [](const std::string& details) {
    return Fault{"KeyError from a call that should run", details, Fault::Kind::kRefusal};
  };
  Cause cause = cause_with_requests(2, raised("KeyError: a\nat mine.py:9 in scatter\n"));
  const Fault moved = raised("KeyError: a\nat mine.py:12 in scatter\n");
  EXPECT_FALSE(still_shows(cause, raised("KeyError: b\nat mine.py:12 in scatter\n")));
  EXPECT_FALSE(cause.covers(Observation::of(failure_of(small_call(), moved))));
  EXPECT_TRUE(still_shows(cause, moved));
  EXPECT_TRUE(cause.covers(Observation::of(failure_of(small_call(), moved))));
}

TEST(Cause, AStrayAccessGoesByItsLineOutsideHeaders) {
  const auto stray = [](const std::string& line, const std::string& caller) {
    const std::string frames =
        "at strided.cuh:15:57\ncalled from plan.cu:" + line + "\ncalled from plan.cu:" + caller;
    return cause_with_requests(2, {"a read past the end of a", frames, Fault::Kind::kStrayAccess});
  };
  EXPECT_TRUE(is_same_fault(stray("132", "170"), stray("132", "139")));
  EXPECT_FALSE(is_same_fault(stray("132", "170"), stray("133", "170")));
}

TEST(Cause, AFaultWithNoRateIsRepeatedEnoughForOneCallInAHundred) {
  EXPECT_GE(reruns_to_show({.is_intermittent = true, .reruns = 50}), 2000);
}

TEST(Cause, SurvivesJsonWithTextThatIsNotUtf8) {
  Cause cause = cause_with_requests(2, {"caf\xE9", "at caf\xE9.py:3 in f\n", Fault::Kind::kCrash});
  cause.patterns.front().needs.push_back({.feature = "the dtype of q", .choices = {"float16"}});
  EXPECT_EQ(nlohmann::json::parse(nlohmann::json(cause).dump()).get<Cause>(), cause);
}

}  // namespace
}  // namespace kvassay::campaign
