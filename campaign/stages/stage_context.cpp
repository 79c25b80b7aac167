#include "campaign/stages/stage_context.h"

#include <fmt/format.h>

#include <algorithm>

#include "campaign/cases/case_storage.h"
#include "campaign/workers/compute_sanitizer.h"
#include "harness/files/case_file.h"
#include "harness/judging/run_case.h"
#include "support/text.h"

namespace kvassay::campaign {
namespace {

void enter_scope(const BackendUnderTest& tested, const NightOptions& options, Scope& scope) {
  scope.asked.insert(tested.name);
  scope.ran.insert(tested.name);
  for (const harness::Op* op : tested.ops) scope.ran.insert(op_part(tested.name, op->name()));
  if (!options.ops.empty()) scope.excused.insert(tested.name + "/ops");
  for (int64_t gpu = 1; gpu <= tested.gpus(); ++gpu)
    scope.ran.insert(fmt::format("{}/gpus/{}", tested.name, gpu));
  // These parts stay excused unless their stage gets far enough to look for them.
  for (const char* stage : {"/properties", "/sanitizer", "/workloads"})
    scope.excused.insert(tested.name + stage);
}

}  // namespace

void StageContext::enter_backends() {
  for (BackendUnderTest& tested : backends) {
    if (!options.plugin.empty()) {
      const KnownPlugin plugin = state.identify_plugin(options.plugin, tested.name);
      tested.name = night.plugins.emplace_back(plugin).name;
    }
    for (const OpenedBackend& worker : tested.workers)
      night.devices[tested.name].insert(worker.device);
    enter_scope(tested, options, scope());
    say(fmt::format("testing {} ({}) with {}", tested.name, tested.backend().device,
                    support::counted(std::ssize(tested.workers), "job")));
  }
}

void StageContext::run_stage(std::string name, std::string backend,
                             const std::function<void(Stage&)>& work) {
  Stage stage{std::move(name), std::move(backend)};
  const std::string title = fmt::format("{} on {}", stage.name, stage.backend);
  say(title);
  const support::Clock::time_point start = support::Clock::now();
  try {
    work(stage);
  } catch (const support::OutOfTime&) {
    add_gap({title, why_time_is_up(), stage.passed + stage.failed == 0});
  } catch (const std::exception& error) {
    add_gap({title, error.what(), true});
  }
  stage.seconds = support::Seconds(support::Clock::now() - start).count();
  if (stage.passed + stage.failed + stage.skipped > 0) night.stages.push_back(stage);
}

void StageContext::say(std::string_view news) const {
  if (!options.is_quiet)
    support::print(fmt::format("{:6.0f} s left: {}\n", end.seconds_left(), news), stderr);
}

void StageContext::add_gap(Gap gap) {
  if (std::ranges::count(night.gaps, gap) > 0) return;
  if (gap.is_breakdown) support::print(fmt::format("kvassay: {}: {}\n", gap.what, gap.why), stderr);
  night.gaps.push_back(std::move(gap));
}

void StageContext::note_shortfall(const Stage& stage, int64_t wanted, std::string_view noun) {
  const int64_t left = wanted - stage.passed - stage.failed - stage.skipped;
  if (left <= 0) return;
  const bool tests_kernels = !harness::abilities_of(stage.backend).is_reference;
  const bool is_breakdown = tests_kernels && stage.passed + stage.failed == 0;
  add_gap({fmt::format("{} on {}: {} of {}", stage.name, stage.backend, support::with_commas(left),
                       support::counted(wanted, noun)),
           is_breakdown || support::was_interrupted() ? why_time_is_up()
                                                      : "its share of the time ran out",
           is_breakdown});
}

void StageContext::add_failure(BackendUnderTest& tested, Failure failure,
                               const std::string& sanitizer) {
  Triage& triage = tested.triages[sanitizer];
  const std::string origin = failure.origin;
  const auto earlier_hits = origin.empty() ? std::map<std::string, int64_t>() : triage.known_hits();
  const Failure* first = triage.add(std::move(failure));
  if (!origin.empty()) {
    for (NightFinding& known : night.findings) {
      const auto hits_in = [&](const auto& hits) {
        return hits.contains(known.record.id) ? hits.at(known.record.id) : 0;
      };
      constexpr size_t kMostFiles = 20;
      if (hits_in(triage.known_hits()) > hits_in(earlier_hits) &&
          known.failing_files.size() < kMostFiles)
        known.failing_files.insert(origin);
    }
  }
  if (first == nullptr) return;
  if (sanitizer.empty()) {
    const std::string text = write_case(*first->call);
    const auto file = state.pending(tested.name) / (digest(text) + ".json");
    try {
      save_case_text(file, text);
      settle(file);
    } catch (const support::CannotRun& error) {
      add_gap({"Saving a failing case", error.what(), true});
    }
  }
  say(fmt::format("Found on {}, in {}: {}", tested.name, first->op, first->fault.what));
}

void StageContext::settle(const std::filesystem::path& file) {
  night.settled.insert(file.parent_path().filename() / file.filename());
}

support::Deadline StageContext::allow(double share) const {
  return end.within(share * std::max(end.seconds_left() - seconds_for_findings(), 0.0));
}

support::Deadline StageContext::for_first_result(support::Deadline share) const {
  const support::Deadline longer = allow(0.25);
  return longer.seconds_left() > share.seconds_left() ? longer : share;
}

double StageContext::seconds_for_findings() const {
  constexpr double kSecondsToExamine = 120;
  const auto fresh = static_cast<double>(finding_count());
  const auto known = static_cast<double>(std::ranges::count_if(
      night.findings, [](const NightFinding& each) { return each.tonight.failures > 0; }));
  // The script and the replay command of a hang each wait for the whole timeout.
  const double to_check = (fresh + known) * (20 + 2 * options.timeout);
  if (fresh > 0) return std::min(0.45 * options.time, fresh * kSecondsToExamine + to_check);
  return known > 0 ? std::min(0.25 * options.time, to_check) : std::min(0.06 * options.time, 30.0);
}

bool StageContext::skips(std::string_view stage) const {
  return std::ranges::count(options.skipped, stage) > 0;
}

bool StageContext::is_in_shard(size_t index) const {
  return options.shards == 0 || static_cast<int64_t>(index) % options.shards == options.shard - 1;
}

RunPlan StageContext::run_plan(support::Deadline deadline, const std::string& sanitizer) const {
  const bool is_sanitized = !sanitizer.empty();
  return {.job = {.reports_features = true,
                  .max_memory = options.max_memory,
                  .exact_allocations = is_sanitized,
                  .every_variant = is_sanitized},
          .timeout = support::Seconds(options.timeout * (is_sanitized ? kSanitizerSlowdown : 1)),
          .sanitizer = sanitizer,
          .deadline = deadline};
}

int64_t StageContext::finding_count() const {
  int64_t count = 0;
  for (const BackendUnderTest& tested : backends) {
    for (const auto& [sanitizer, triage] : tested.triages) count += triage.count();
  }
  return count;
}

Failure failure_of(harness::Case call, CaseResult result) {
  harness::Verdict& verdict = result.reply.verdict;
  // A sequence counts under the op of its last call.
  const bool is_sequence = !call.calls.empty();
  return {.op = is_sequence ? call.calls.back().op : call.op,
          .input = is_sequence ? verdict.kind : kind_of(call),
          .fault = std::move(verdict.fault),
          .call = std::move(call),
          .worker_output = std::move(result.worker_output),
          .variant = std::move(verdict.variant)};
}

std::string why_time_is_up() {
  return support::was_interrupted() ? "the run was interrupted" : "the time ran out. Raise --time.";
}

}  // namespace kvassay::campaign
