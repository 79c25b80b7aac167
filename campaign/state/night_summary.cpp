#include "campaign/state/night_summary.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "fuzz/bounded_text.h"
#include "support/text.h"

namespace kvassay::campaign {
namespace {

constexpr std::array<std::string_view, 6> kFaultKinds{"result",   "refusal", "stray access",
                                                      "ordering", "crash",   "hang"};

int64_t sum(const auto& items, const auto& count_of) {
  int64_t total = 0;
  for (const auto& item : items) total += count_of(item);
  return total;
}

}  // namespace

std::string_view status_name(Status status) {
  return std::array{"new", "back again", "known", "flaky", "fixed"}.at(static_cast<size_t>(status));
}

std::string Record::title() const {
  return fmt::format("{}: {}{}{}", subject, what, cause.empty() ? "" : ", given ", cause);
}

harness::Fault Record::fault() const {
  const auto* const found = std::ranges::find(kFaultKinds, kind);
  const auto index = found != kFaultKinds.end() ? found - kFaultKinds.begin() : 0;
  return {what, details, static_cast<harness::Fault::Kind>(index), cause};
}

void Record::describe(const harness::Fault& fault) {
  kind = kFaultKinds.at(static_cast<size_t>(fault.kind));
  what = fuzz::bounded_title(fault.what);
  details = fuzz::bounded_text(fault.details);
  symptoms.insert(what);
}

void Stage::skip(const std::string& reason, int64_t count) {
  skipped += count;
  skips[reason] += count;
}

Gap Gap::of_possible_hang(std::string what, double seconds) {
  return {std::move(what),
          fmt::format("it may hang: it had run for {:.0f} s when the night had to end. To tell, "
                      "raise --time or lower --timeout.",
                      seconds),
          true};
}

Evidence NightSummary::evidence() const {
  Evidence evidence;
  for (const NightFinding& finding : findings) {
    if (finding.is_open())
      evidence.faults.push_back({finding.record.title(), !finding.record.muted.empty()});
  }
  for (const Gap& gap : gaps) {
    if (gap.is_breakdown) evidence.untested.push_back({gap.what, gap.why});
  }
  for (const Run& run : runs) {
    evidence.asked.insert(run.id);
    if (!run.interrupted && execs() > 0) evidence.tested.insert(run.id);
  }
  return evidence;
}

std::string_view NightSummary::verdict() const {
  const ExitStatus status = exit_status();
  if (status == ExitStatus::kFoundSomething) return kFailed;
  return status == ExitStatus::kAllWell ? kClean : kIncomplete;
}

std::string NightSummary::headline() const {
  std::vector<std::string> parts;
  for (const Status status : {Status::kNew, Status::kBackAgain, Status::kKnown, Status::kFlaky}) {
    const int64_t number_so = sum(findings, [&](const NightFinding& finding) {
      return finding.status == status && finding.record.muted.empty();
    });
    if (number_so > 0) parts.push_back(fmt::format("{} {}", number_so, status_name(status)));
  }
  const int64_t muted = sum(findings, [](const NightFinding& finding) {
    return !finding.record.muted.empty() && finding.status != Status::kFixed;
  });
  std::string found = muted > 0 ? "no unmuted findings" : "no findings";
  if (!parts.empty()) {
    found = fmt::format("{} ({})", support::counted(open_findings() - muted, "finding"),
                        fmt::join(parts, ", "));
  }
  // Muted and fixed findings do not fail a night, so they are counted apart.
  std::string others;
  const auto add = [&](int64_t number, std::string_view noun, std::string_view state) {
    if (number == 0) return;
    others += fmt::format("; {} {} {}", support::counted(number, noun), number == 1 ? "is" : "are",
                          state);
  };
  add(muted, "finding", "muted");
  add(count(Status::kFixed), "earlier finding", "fixed");

  const std::string_view word = verdict() == kFailed  ? "Failed"
                                : verdict() == kClean ? "Clean"
                                                      : "Incomplete";
  return fmt::format("{}{}: {} in {}{}", word, was_interrupted() ? " when it was interrupted" : "",
                     found, support::counted(execs(), "case"), others);
}

int64_t NightSummary::count(Status status) const {
  return std::ranges::count(findings, status, &NightFinding::status);
}

int64_t NightSummary::open_findings() const { return std::ssize(findings) - count(Status::kFixed); }

int64_t NightSummary::execs() const {
  return sum(stages, [](const Stage& stage) {
    const bool counts_cases = stage.name != "properties" && stage.name != "benchmarks";
    return counts_cases ? stage.passed + stage.failed : 0;
  });
}

int64_t NightSummary::rules_fired() const {
  return sum(ops, [](const auto& op) { return std::ssize(op.second.rules_fired); });
}

int64_t NightSummary::rules_total() const {
  return rules_fired() +
         sum(ops, [](const auto& op) { return std::ssize(op.second.rules_not_fired); });
}

int64_t NightSummary::lines() const {
  return sum(coverage, [](const auto& file) { return file.second.lines; });
}

int64_t NightSummary::lines_reached() const {
  return lines() - sum(coverage, [](const auto& file) { return std::ssize(file.second.missed); });
}

double NightSummary::seconds() const {
  return runs.empty() ? 0 : std::ranges::max_element(runs, {}, &Run::seconds)->seconds;
}

bool NightSummary::was_interrupted() const { return std::ranges::any_of(runs, &Run::interrupted); }

Gap NightSummary::loss_of(const std::string& part, std::string_view why) const {
  return {part,
          fmt::format("{}. To accept that, run: {} drop {} --state {}", why, command,
                      support::shell_quoted(part), support::shell_quoted(state)),
          true, part};
}

}  // namespace kvassay::campaign
