#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "core/real.h"
#include "harness/declared/call_sizes.h"
#include "harness/declared/declared_op.h"
#include "harness/declared/declared_workloads.h"
#include "harness/files/case_file.h"
#include "harness/generation/breakers.h"
#include "harness/judging/run_case.h"
#include "harness/specs/work.h"
#include "tests/support/cases.h"

namespace kvassay::harness {
namespace {

// It uses every word of the vocabulary.
const Op& paged_append() {
  return declared_op(R"({"name": "paged_append", "args": [
    {"name": "x", "is": "In", "shape": "tokens heads dim", "dtypes": ["bfloat16", "float8_e5m2"]},
    {"name": "gate", "is": "In", "shape": "tokens 2*dim", "dtypes": ["float32"], "values": [0.1, 1],
     "optional": true},
    {"name": "cache", "is": "InOut", "shape": "pages kv_heads page dim", "like": "x"},
    {"name": "ends", "is": "Offsets", "shape": "batch", "dtypes": ["int32"], "total": "tokens"},
    {"name": "lengths", "is": "Lengths", "shape": "batch", "dtypes": ["uint16"], "least": 1,
     "most": "width * page"},
    {"name": "table", "is": "PageTable", "shape": "batch width", "dtypes": ["int16", "int64"],
     "into": "pages", "page": "page", "lengths": "lengths"},
    {"name": "routes", "is": "Index", "shape": "tokens k", "dtypes": ["uint8"], "into": "experts",
     "unique": "row"},
    {"name": "slots", "is": "Index", "shape": "tokens", "dtypes": ["int64"], "into": "tokens + 1",
     "unique": true, "skip": -1},
    {"name": "k", "is": "Int", "values": [1, 8]},
    {"name": "scale", "is": "Float", "values": [0.5, 2]},
    {"name": "mode", "is": "Choice", "values": ["sum", "max"]},
    {"name": "out", "is": "Out", "shape": "batch experts", "dtypes": ["uint64", "uint32"]}],
    "sizes": {"heads": "kv_heads * group", "half": {"min": 4, "max": 64, "step": 4},
              "dim": "2 * half", "page": [1, 16], "experts": [4, 256]},
    "constraints": ["group != 3"],
    "rules": [{"name": "few_heads", "holds": "heads <= 48", "message": "got {heads} heads"}],
    "workloads": {"decode": {"tokens": 8, "batch": 8, "heads": 8, "kv_heads": 2, "width": 4,
                             "pages": 64, "page": 16, "dim": 32}}})");
}

TEST(Expression, HasPythonsMeaning) {
  const Sizes sizes{{"a", 7}, {"b", 2}, {"order", 0}};
  for (const auto& [text, value] : std::initializer_list<std::pair<const char*, int64_t>>{
           {"a - b - 1", 4},
           {"a + b * 3", 13},
           {"(a + b) * 3", 27},
           {"-a // b", -4},
           {"-a % b", 1},
           {"1 < b < a", 1},
           {"a > b > 2", 0},
           {"a <= 7 and b != 2", 0},
           {"order or a", 7},
           {"order == 0 or a // order", 1},
           {"a>=8", 0},
           {"9223372036854775807 * a", INT64_MAX}})
    EXPECT_EQ(Expression(text).value(sizes), value) << text;
  EXPECT_EQ(Expression("a // order").value(sizes), std::nullopt);
  EXPECT_EQ(Expression("c").value(sizes), std::nullopt);
  for (const char* text : {"", "a +", "(a", "a / b", "a b", "2x", "a ** 2"})
    EXPECT_THROW(Expression{text}, std::invalid_argument) << text;
}

TEST(DeclaredOp, GeneratesValidCallsUpToTheEdges) {
  const Op& op = paged_append();
  ByName<std::set<int64_t>> seen;
  for (int seed = 0; seed < 600; ++seed) {
    Draw draw(seed, static_cast<Scale>(seed % 3));
    const Case call = op.generate(draw);
    ASSERT_EQ(kind_of(call), CallKind::kValid) << show_case(call);
    for (const auto& [name, value] : sizes_of_call(*spec_of(op), call)) seen[name].insert(value);
  }
  EXPECT_TRUE(seen["tokens"].contains(0));
  EXPECT_EQ(*seen["heads"].rbegin(), 48);
  EXPECT_EQ(*seen["dim"].rbegin(), 128);
  EXPECT_FALSE(seen["group"].contains(3));
  EXPECT_THAT(seen["experts"], ::testing::ElementsAre(4, 256));
}

TEST(DeclaredOp, CallsOfEveryKindSurviveTheirFiles) {
  std::map<CallKind, int> kinds;
  for (int seed = 0; seed < 400; ++seed) {
    const Case call = testing::fuzzed_case(seed, &paged_append());
    ++kinds[kind_of(call)];
    ASSERT_TRUE(read_case(write_case(call)) == call) << write_case(call);
  }
  for (const CallKind kind : {CallKind::kValid, CallKind::kBadData, CallKind::kRefused})
    EXPECT_GT(kinds[kind], 30);
}

TEST(DeclaredOp, EachRuleHasACallThatBreaksIt) {
  const Op& op = paged_append();
  for (const Breaker& breaker : op.breakers()) {
    Draw draw(1, Scale::kTiny);
    const Case call = generate_refused(op, breaker, draw);
    EXPECT_EQ(run_case(call, *make_reference_backend()).rule, breaker.rule);
    if (breaker.rule != "paged_append.few_heads") continue;
    const Sizes sizes = sizes_of_call(*spec_of(op), call);
    EXPECT_LE(sizes.at("heads") - std::max(sizes.at("kv_heads"), sizes.at("group")), 48);
    EXPECT_EQ(call.expect->error->message, "got " + std::to_string(sizes.at("heads")) + " heads");
  }
}

TEST(DeclaredOp, AWorkloadCountsOnlyThePagesThatItNames) {
  const std::vector<Workload> workloads = workloads_of(paged_append());
  ASSERT_EQ(workloads.size(), 1);
  const Case call = workloads[0].build();
  EXPECT_EQ(kind_of(call), CallKind::kValid);
  const int64_t k = call.integer("k");
  const int64_t half_of_the_cache = 32 * 2 * 16 * 32 * 2;
  EXPECT_EQ(
      paged_append().work(call).device_bytes,
      8 * 8 * 32 * 2 + half_of_the_cache + 9 * 4 + 8 * 2 + 8 * 4 * 2 + 8 * k + 8 * 8 + 8 * 256 * 8);
}

TEST(Float8, E5m2IsTheUpperHalfOfAFloat16AndRoundsToEven) {
  for (int bits = 0; bits < 256; ++bits) {
    const double value = decode_e5m2(bits);
    if (std::isnan(value)) continue;
    EXPECT_EQ(encode_e5m2(value), bits);
    if (std::abs(value) >= kLargestE5m2) continue;
    const double tie = (value + decode_e5m2(bits + 1)) / 2;
    EXPECT_EQ(encode_e5m2(tie), bits + bits % 2);
  }
  EXPECT_EQ(decode_e5m2(0x3d), 1.25);
  EXPECT_EQ(decode_e5m2(encode_e5m2(61440)), INFINITY);
  EXPECT_EQ(decode_e5m2(encode_e5m2(61439)), kLargestE5m2);
}

}  // namespace
}  // namespace kvassay::harness
