#include "campaign/reports/reports.h"

#include <gmock/gmock.h>

#include "core/message.h"
#include "support/excerpt.h"
#include "support/text.h"
#include "support/xml.h"
#include "tests/support/files.h"
#include "tests/support/results.h"

namespace kvassay::campaign {
namespace {

using ::testing::AllOf;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr std::array kReports{html_report, junit_report, markdown_report, terminal_report};
constexpr std::string_view kHostile =
    "<evil a='b' c=\"d\">&evil; ]]> @evil #1 [a](https://www.evil.invalid) \\| ``` {}\n```\n# "
    "evil\r"
    "\x1b\xff\uffff\u202e";

int64_t count(std::string_view text, std::string_view part) {
  int64_t found = 0;
  for (size_t at = text.find(part); at != text.npos; at = text.find(part, at + 1)) ++found;
  return found;
}

// Every string in it is `text`, and it has a finding of each status and then a muted one.
NightSummary night_of(const std::string& text) {
  NightSummary night{.number = 2,
                     .runs = {{text, 1, 2, text, text, text, text}},
                     .devices = {{text, {text}}},
                     .stages = {{text, text, 1, 10, 1, 37, {{text, 37}}}},
                     .gaps = {{text, text}, {text, text, true}},
                     .ops = {{text, {1, 1, 1, 1, 1, 1, {{text, 1}}, {text}, {text}}}},
                     .coverage = {{text, {10, {3, 7}}}},
                     .timings = testing::some_results(),
                     .state = text,
                     .command = text};
  const Record record{text, "case",       text, text, text, text, text,
                      text, {text + "1"}, text, text, text, "",   {{2, 3, 5}}};
  for (const Status status : {Status::kNew, Status::kBackAgain, Status::kKnown, Status::kFlaky,
                              Status::kFixed, Status::kNew})
    night.findings.push_back({record, {2, 3, 5}, status, {text}, text, text, text, {text}, {text}});
  night.findings.back().record.muted = text;
  bench::Results& results = *night.timings;
  results.gpu = results.cpu = results.peer = results.date = results.rows[0].workload = text;
  results.rows[0].omissions = {{text, text, true}};
  night.baseline = results;
  night.baseline->gpu += "2";
  for (const int64_t number : {1, 2})
    night.trend.push_back({number, {}, text, text, text, 1, 1, 1, 10, 8, text, {{text, 5}}});
  return night;
}

TEST(Headline, CountsMutedAndFixedFindingsApart) {
  NightSummary night = night_of("x");
  night.gaps.clear();
  EXPECT_THAT(night.headline(),
              AllOf(::testing::StartsWith("Failed: 4 findings (1 new, "),
                    EndsWith(" cases; 1 finding is muted; 1 earlier finding is fixed")));
  night.findings.erase(night.findings.begin(), night.findings.begin() + 4);
  EXPECT_EQ(
      night.headline(),
      "Clean: no unmuted findings in 11 cases; 1 finding is muted; 1 earlier finding is fixed");
  night.findings.back() = night.findings.front();
  EXPECT_EQ(night.headline(), "Clean: no findings in 11 cases; 2 earlier findings are fixed");
}

TEST(Xml, EscapesStringsButNotMarkup) {
  EXPECT_EQ(support::xml("<a b='{}'>{}{}</a>", "'\"", support::xml("<i>{}</i>", "<&>"), 1).source(),
            "<a b='&#39;&#34;'><i>&#60;&#38;&#62;</i>1</a>");
}

TEST(Excerpt, KeepsBothEndsAndWholeCharacters) {
  EXPECT_EQ(support::excerpt("1\n2\n3\n4\n5\n6\néé\n", 4, 3),
            "1\n2\n3\n... 3 lines left out ...\né...");
}

TEST(Reports, LetNoControlOrForbiddenCharacterThrough) {
  for (const auto render : kReports) {
    const std::string text = render(night_of(std::string(kHostile) + '\0'));
    EXPECT_EQ(text, support::visible(text));
    EXPECT_THAT(text,
                AllOf(HasSubstr("x1b"), HasSubstr("xff"), HasSubstr("uffff"), HasSubstr("u202e")));
  }
}

TEST(Reports, HaveTheSameTagsWhateverTheText) {
  for (const auto render : {html_report, junit_report}) {
    const std::string hostile = render(night_of(std::string(kHostile)));
    const std::string plain = render(night_of("plain"));
    for (const char* sign : {"<", ">"}) EXPECT_EQ(count(hostile, sign), count(plain, sign));
    EXPECT_THAT(hostile, Not(HasSubstr("&evil")));
  }
}

TEST(Reports, CallAnEmptyNightIncomplete) {
  for (const auto render : kReports) EXPECT_THAT(render({}), HasSubstr("Incomplete"));
  EXPECT_THAT(junit_report({}), HasSubstr(R"(tests="1" failures="0" errors="1")"));
}

TEST(Reports, CountSkipsByReasonAndGiveEachCaveat) {
  NightSummary night = night_of("x");
  night.stages[0].skip("no tokens yet", 4321);
  night.findings[0].caveats = {"Its script did not fail"};
  for (const auto render : kReports) {
    EXPECT_THAT(render(night), AllOf(HasSubstr("no tokens yet"), HasSubstr("4,321"),
                                     HasSubstr("Its script did not fail")));
  }
}

TEST(Reports, NeverPassTheCpuOffAsAGpu) {
  NightSummary night = night_of("x");
  night.devices = {{"emulator", {"a CPU"}}};
  night.timings = night.baseline =
      bench::Results{.rows = {{"w", 1, {}, {testing::timing(bench::kReference, bench::kWall, 5)}}}};
  for (const auto render : {html_report, markdown_report, terminal_report})
    EXPECT_THAT(render(night),
                AllOf(HasSubstr("not a GPU pass"), HasSubstr("reference was timed")));
  EXPECT_THAT(html_report(night), Not(HasSubstr("Kernels against")));
}

TEST(Page, ShowsACaseAndWhatToDoAboutIt) {
  NightSummary night = night_of("a b");
  night.command = "kvassay";
  night.findings[0].record.case_text = testing::kScatterCase;
  night.findings[1].record.case_text = "{bad";
  night.findings[2].record.case_text = std::string(300 << 10, ' ');
  night.findings[3].record.source = Record::kTiming;
  night.findings[3].tonight = {};
  const std::string page = replace_all(html_report(night), "&#39;", "'");
  for (const char* part : {"flat_in = int64 [4]  7 1 2 3", "\n{bad</pre>", ";base64,e2JhZA=='",
                           "At 300 KiB the case is too large", "failed 3 of 5 runs",
                           "not checked tonight", "kvassay mute 'a b' --reason TEXT --state 'a b'"})
    EXPECT_THAT(page, HasSubstr(part));
  EXPECT_EQ(count(page, "kvassay promote 'a b' --state 'a b'"), 5);
}

TEST(Page, ChartsASlowdownByAnyClockAndOneMachinesTrend) {
  NightSummary night = night_of("x");
  night.timings->rows[5].timings[1] = testing::timing(bench::kOurs, bench::kWall, 800);
  EXPECT_THAT(html_report(night), AllOf(HasSubstr("<tbody>\n<tr><td>w5 <span class='note'>wall"),
                                        HasSubstr(">slower<"), HasSubstr("class='spark'")));
  night.trend[0].machine = "another";
  EXPECT_THAT(html_report(night), Not(HasSubstr("class='spark'")));
  night.trend.pop_back();
  for (const char* broken : {"nan%", "nan,", "inf%"})
    EXPECT_EQ(count(html_report(night), broken), 0);
}

TEST(Junit, FailsOnlyWhatFailsTheRun) {
  const std::string xml = junit_report(night_of("x"));
  EXPECT_THAT(xml, HasSubstr(R"(tests="10" failures="4" errors="1" time="0.000" skipped="3")"));
  EXPECT_EQ(count(xml, "<testcase "), 10);
  EXPECT_EQ(count(xml, "<failure "), 4);
  EXPECT_EQ(count(xml, "<error "), 1);
  EXPECT_EQ(count(xml, "<skipped "), 3);
  EXPECT_EQ(count(xml, R"("kvassay.findings" name="x")"), 1);
}

TEST(Markdown, KeepsTextOutOfItsSyntax) {
  const std::string text = markdown_report(night_of(std::string(kHostile)));
  bool is_fenced = false;
  for (const std::string_view line : support::split(text, '\n')) {
    if (line.starts_with("````")) is_fenced = !is_fenced;
    if (is_fenced || line.find("````") != line.npos || line.starts_with("- ")) continue;
    EXPECT_FALSE(line.starts_with("# ") || line.starts_with("```")) << line;
    for (const char* link : {"@evil", "#1", "://", "www."}) EXPECT_EQ(count(line, link), 0) << line;
    for (const std::string sign : {"<", "[", "`", "&"})
      EXPECT_EQ(count(line, sign), count(line, "\\" + sign)) << line;
  }
  EXPECT_THAT(text, HasSubstr("- Label: ```` <evil"));
  EXPECT_FALSE(is_fenced);
}

TEST(Markdown, FitsACommentAndSaysWhatItLeftOut) {
  for (const std::string& text :
       {std::string("x"), std::string(1000, '`'), std::string(1000, '@')}) {
    NightSummary night = night_of(text);
    night.findings.resize(1000, night.findings[0]);
    night.gaps.resize(1000, night.gaps[0]);
    night.stages.resize(1000, night.stages[0]);
    const std::string summary = markdown_report(night);
    EXPECT_LT(summary.size(), 60'000U);
    EXPECT_THAT(summary, AllOf(HasSubstr(" diffs. See"), HasSubstr(" findings. See"),
                               HasSubstr(" gaps. See"), HasSubstr(" stages. See")));
  }
}

TEST(Terminal, DetailsWhatFailsAndEndsWithTheHeadline) {
  const NightSummary night = night_of("x");
  const std::string text = terminal_report(night);
  EXPECT_EQ(count(text, "Replay it with: x\n"), 4);
  EXPECT_THAT(text, AllOf(HasSubstr("BREAKDOWN: x"), EndsWith("\n" + night.headline() + "\n")));
}

}  // namespace
}  // namespace kvassay::campaign
