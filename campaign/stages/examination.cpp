// Turns the night's failures into findings, and runs the script and the replay command of each.
#include <fmt/format.h>

#include <algorithm>

#include "campaign/cases/case_storage.h"
#include "campaign/findings/examiner.h"
#include "campaign/findings/replay_command.h"
#include "campaign/findings/reproducer.h"
#include "campaign/stages/stage_context.h"
#include "campaign/stages/stages.h"
#include "campaign/workers/case_runner.h"
#include "harness/files/case_file.h"

namespace kvassay::campaign {
namespace {

void sort_failures(StageContext& context, BackendUnderTest& tested, support::Deadline deadline) {
  // Failures under compute-sanitizer are not examined, as each run there takes seconds.
  Triage& triage = tested.triages[""];
  if (triage.count() == 0 || deadline.has_passed()) return;
  context.run_stage("shrinking", tested.name, [&](Stage&) {
    CaseRunner runner(tested.backend(), {.max_memory = context.options.max_memory}, deadline);
    // Many symptoms usually come from only a few faults, so the time is split into at most three
    // shares.
    const auto shares = static_cast<double>(std::min<int64_t>(triage.count(), 3));
    const double seconds = std::min(deadline.seconds_left() / shares, ExaminationTimes().time);
    triage.examine(runner, {seconds, context.options.timeout},
                   [&](std::string_view news) { context.say(news); });
  });
}

// Another case may show a known fault on a night when the finding's own case does not.
void credit_known_findings(StageContext& context, const Triage& triage) {
  for (NightFinding& finding : context.night.findings) {
    const auto hits = triage.known_hits().find(finding.record.id);
    if (hits == triage.known_hits().end() || finding.tonight.failures > 0) continue;
    finding.tonight.failures = hits->second;
    finding.tonight.runs += hits->second;
  }
}

// Adds a breakdown if a muted finding with only presumed needs has covered failures tonight. All
// wrong results look alike, so only measured needs keep such a finding from hiding other faults.
void require_measured_mutes(StageContext& context, const Triage& triage) {
  for (const NightFinding& finding : context.night.findings) {
    const Record& record = finding.record;
    if (record.muted.empty() || record.is_examined || record.needs.is_intermittent ||
        record.fault().kind != harness::Fault::Kind::kResult ||
        !triage.known_hits().contains(record.id))
      continue;
    context.add_gap({"the failures that look like the muted " + record.id,
                     "no night has had the time to work out that finding's cause, so it may hide "
                     "another fault; a longer --time gives that time",
                     true});
  }
}

NightFinding observation_of(const Finding& finding, const StageContext& context,
                            const BackendUnderTest& tested, const std::string& sanitizer) {
  const Cause& cause = finding.cause;
  NightFinding seen{.record = {.source = std::string(Record::kCase),
                               .backend = tested.name,
                               .subject = finding.op,
                               .cause = finding.fault.cause,
                               .symptoms = finding.symptoms,
                               .sanitizer = sanitizer,
                               .case_text = write_case(*finding.call),
                               .needs = cause,
                               .is_examined = finding.is_examined},
                    .tonight = {.failures = cause.is_intermittent ? 1 + cause.failed_reruns : 1,
                                .runs = cause.is_intermittent ? 1 + cause.reruns : 1,
                                .is_intermittent = cause.is_intermittent},
                    .log = finding.worker_output,
                    .caveats = finding.caveats,
                    .failing_files = finding.origins};
  if (finding.passed_before)
    seen.caveats.emplace_back("It fails cases that passed on an earlier night.");
  Record& record = seen.record;
  record.describe(finding.fault);
  record.id = id_for(record);
  // Triage has found this fault to differ from the open findings, so it needs its own id even if
  // one of them has the same title and case.
  const auto is_namesake = [&](const Record& old) { return old.id == record.id && is_open(old); };
  if (std::ranges::any_of(context.history.records, is_namesake))
    record.id = id_for(record, std::to_string(context.history.last_night()));
  return seen;
}

std::string replay_arguments(const Record& record, const StageContext& context,
                             const BackendUnderTest& tested) {
  const int64_t max_memory = context.options.max_memory;
  return tested.backend().flags +
         (max_memory > harness::kDefaultMaxMemory ? fmt::format(" --max-memory {}", max_memory)
                                                  : "") +
         (record.sanitizer.empty() ? "" : " --every-variant --sanitizer " + record.sanitizer) +
         replay_flags(record.needs, record.fault(), context.options.timeout);
}

void check_commands(const StageContext& context, const OpenedBackend& backend,
                    NightFinding& finding, support::Deadline deadline) {
  const Record& record = finding.record;
  const auto add_caveat = [&](const std::string& caveat) {
    if (!caveat.empty()) finding.caveats.push_back(caveat);
  };
  try {
    const auto file = std::filesystem::path(context.scratch) / (record.id + ".json");
    if (!deadline.has_passed()) save_case_text(file, record.case_text);
    // Only a plug-in's findings need time for a script too.
    const double share = backend.is_plugin() ? 0.5 : 1;
    add_caveat(check_replay_command(replay_command(record, context.night.command, file),
                                    deadline.within(share * deadline.seconds_left())));
    CaseRunner runner(backend, {.max_memory = context.options.max_memory}, deadline);
    Reproducer reproducer =
        make_reproducer(harness::read_case(record.case_text, context.options.max_memory),
                        record.fault(), runner, support::Seconds(context.options.timeout));
    finding.reproducer = std::move(reproducer.script);
    add_caveat(reproducer.caveat);
  } catch (const std::exception& error) {
    add_caveat(fmt::format("Its replay command could not be run: {}", error.what()));
  }
}

void check_failing_findings(StageContext& context, const BackendUnderTest& tested,
                            support::Deadline deadline) {
  std::vector<NightFinding*> failing;
  for (NightFinding& finding : context.night.findings) {
    Record& record = finding.record;
    if (record.backend != tested.name || record.source != Record::kCase ||
        finding.tonight.failures == 0)
      continue;
    record.arguments = replay_arguments(record, context, tested);
    failing.push_back(&finding);
  }
  if (failing.empty()) return;
  // The new ones come first, and the muted ones last.
  std::ranges::sort(failing, {}, [](const NightFinding* finding) {
    return std::pair(!finding->record.muted.empty(), !finding->record.history.empty());
  });
  context.run_stage("checking replay commands", tested.name, [&](Stage&) {
    tested.share_out(failing.size(), [&](size_t index, const OpenedBackend& backend) {
      // A hang must leave some time for the findings after it.
      const bool is_last = index + tested.workers.size() >= failing.size();
      const double seconds = (is_last ? 1 : 0.6) * deadline.seconds_left();
      check_commands(context, backend, *failing[index], deadline.within(seconds));
    });
  });
}

}  // namespace

void examine_findings(StageContext& context) {
  double backends_left = std::ranges::count_if(
      context.backends, [](const BackendUnderTest& tested) { return !tested.triages.empty(); });
  for (BackendUnderTest& tested : context.backends) {
    if (tested.triages.empty()) continue;
    const support::Deadline deadline =
        context.end.within(context.end.seconds_left() / backends_left--);
    sort_failures(context, tested, deadline.within(0.6 * deadline.seconds_left()));
    for (const auto& [sanitizer, triage] : tested.triages) {
      credit_known_findings(context, triage);
      if (sanitizer.empty()) require_measured_mutes(context, triage);
      for (const Finding& finding : triage.findings())
        context.night.findings.push_back(observation_of(finding, context, tested, sanitizer));
    }
    check_failing_findings(context, tested, deadline);
  }
}

}  // namespace kvassay::campaign
