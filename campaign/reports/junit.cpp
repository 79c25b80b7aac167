// Keeps to the schema of Jenkins' xUnit plug-in, junit-10.xsd, of which GitLab reads a subset.
#include <fmt/format.h>

#include <map>
#include <set>

#include "campaign/reports/reports.h"
#include "campaign/reports/wording.h"
#include "support/text.h"
#include "support/xml.h"

namespace kvassay::campaign {
namespace report {
namespace {

using support::Xml;
using support::xml;

// An element's name, or empty for a pass.
using Result = std::string_view;
constexpr Result kPass;
constexpr Result kFailure = "failure";
constexpr Result kError = "error";
constexpr Result kSkipped = "skipped";

struct TestCase {
  std::string group;
  std::string name;
  Result result = kPass;
  std::string message = {};
  std::string body = {};
  double seconds = 0;
  // This must hold only our own text, because Jenkins and GitLab attach any file that it names as
  // "[[ATTACHMENT|path]]".
  std::string output = {};
};

// A finding's test is named by its id, which stays the same from night to night, so that a CI
// server can track it.
TestCase test_of(const NightFinding& finding) {
  const Record& record = finding.record;
  TestCase test{.group = "findings", .name = record.id};
  if (finding.status == Status::kFixed) {
    test.output = "Fixed: " + outcome_tonight(finding);
    return test;
  }
  test.result = finding.fails_the_run() ? kFailure : kSkipped;
  test.message = fmt::format("{}: {}", standing(finding), support::one_line(record.title()));
  if (is_muted(finding))
    test.message += fmt::format(" (muted: {})", support::one_line(record.muted));
  // GitLab shows the body and not the message.
  test.body = fmt::format("{}\nOn {}: {}\n", test.message, support::one_line(record.backend),
                          outcome_tonight(finding));
  if (!record.details.empty()) test.body += support::excerpt(record.details, 100, 500) + "\n";
  for (const std::string& remark : remarks(finding))
    test.body += support::one_line(remark, 2000) + "\n";
  if (!finding.replay.empty()) test.body += fmt::format("Replay it with: {}\n", finding.replay);
  return test;
}

// A stage's test never fails, because its failures are already counted as findings.
TestCase test_of(const Stage& stage) {
  return {.group = "stages",
          .name = stage.name + (stage.backend.empty() ? "" : " on " + stage.backend),
          .result = stage.passed + stage.failed == 0 ? kSkipped : kPass,
          .message = "it checked nothing",
          .seconds = stage.seconds,
          .output = fmt::format("{} passed, {} failed, {} skipped{}", stage.passed, stage.failed,
                                stage.skipped, stage.failed > 0 ? ": see the findings" : "")};
}

TestCase test_of(const Gap& gap) {
  return {"not-run", gap.what, gap.is_breakdown ? kError : kSkipped, support::one_line(gap.why),
          support::excerpt(gap.why, 100, 500)};
}

void add_skips(const Stage& stage, std::vector<TestCase>& tests) {
  for (const auto& [reason, count] : stage.skips) {
    const std::string message =
        fmt::format("{}: {}", support::counted(count, "case"), support::one_line(reason));
    tests.push_back({"skips", fmt::format("{} on {}: {}", stage.name, stage.backend, reason),
                     kSkipped, message, message});
  }
}

// GitLab keeps only the first of several test cases with the same name.
void make_names_distinct(std::vector<TestCase>& tests) {
  std::set<std::string> taken;
  for (TestCase& test : tests) {
    const std::string name = test.name = support::one_line(test.name);
    for (int copy = 2; !taken.insert(test.group + "." + test.name).second; ++copy)
      test.name = fmt::format("{} ({})", name, copy);
  }
}

Xml element_of(const TestCase& test) {
  Xml content;
  if (test.result != kPass)
    content += xml("<{0} message=\"{1}\">{2}</{0}>", test.result, test.message, test.body);
  if (!test.output.empty()) content += xml("<system-out>{}</system-out>", test.output);
  return xml("<testcase classname=\"kvassay.{}\" name=\"{}\" time=\"{:.3f}\">{}</testcase>\n",
             test.group, test.name, test.seconds, content);
}

Xml properties_of(const NightSummary& night) {
  std::vector<Fact> facts = setting(night);
  facts.insert(facts.begin(),
               {{"Night", fmt::to_string(night.number)}, {"Verdict", night.headline()}});
  Xml properties;
  for (const auto& [name, value] : facts)
    properties +=
        xml("<property name=\"{}\" value=\"{}\"/>\n", name, support::one_line(value, 1000));
  return xml("<properties>\n{}</properties>\n", properties);
}

Xml document(const NightSummary& night) {
  std::vector<TestCase> tests;
  const auto add = [&](const auto& items) {
    for (const auto& item : items) tests.push_back(test_of(item));
  };
  add(night.findings);
  add(night.stages);
  for (const Stage& stage : night.stages) add_skips(stage, tests);
  add(night.gaps);
  if (night.execs() == 0)
    tests.push_back(test_of(Gap{"any case", "No case ran, so nothing was tested.", true}));
  make_names_distinct(tests);

  Xml elements;
  std::map<Result, int64_t> counts;
  for (const TestCase& test : tests) {
    elements += element_of(test);
    ++counts[test.result];
  }
  // The schema allows `skipped` on a suite only.
  const Xml totals =
      xml(R"(name="kvassay nightly" tests="{}" failures="{}" errors="{}" time="{:.3f}")",
          tests.size(), counts[kFailure], counts[kError], night.seconds());
  return xml(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {0}>\n"
      "<testsuite {0} skipped=\"{1}\">\n{2}{3}</testsuite>\n</testsuites>\n",
      totals, counts[kSkipped], properties_of(night), elements);
}

}  // namespace
}  // namespace report

std::string junit_report(const NightSummary& night) { return report::document(night).source(); }

}  // namespace kvassay::campaign
