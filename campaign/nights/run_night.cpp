#include "campaign/nights/run_night.h"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <random>

#include "campaign/cases/case_paths.h"
#include "campaign/reports/report_folder.h"
#include "campaign/stages/stage_context.h"
#include "campaign/stages/stages.h"
#include "campaign/workers/case_runner.h"
#include "core/rules.h"
#include "support/scratch_folder.h"

namespace kvassay::campaign {
namespace {

namespace fs = std::filesystem;

Run begin_run(const NightOptions& options) {
  std::random_device device;
  const auto random = [&] { return uint64_t{device()} << 32 | device(); };
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  return {.id = fmt::format("{:016x}-{}", random(), options.shard),
          .shard = options.shard,
          .shards = std::max<int64_t>(options.shards, 1),
          .started = fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr))),
          .host = host.data(),
          .version = options.version,
          .label = options.label,
          .seed = options.seed.value_or(device())};
}

void load_saved_inputs(StageContext& context, BackendUnderTest& tested) {
  const OpenedBackend& backend = tested.backend();
  for (const harness::Op* op : tested.ops) {
    const fs::path inputs = inputs_folder(tested.name, op->name());
    std::vector<fs::path> folders{context.state.path() / inputs};
    if (context.options.shards > 0) folders.push_back(context.options.folders.out / inputs);
    tested.pools.emplace(op, folders);
    std::ranges::move(cases_in(folders.front()), std::back_inserter(tested.saved_inputs));
    OpTally& tally = context.night.ops[std::string(op->name())];
    for (const Rule& rule : op->rules()) {
      if (backend.is_held_to(*op, rule.id)) tally.rules_not_fired.emplace(rule.id);
    }
  }
}

// A night without fuzzing must at least have replayed something of each op.
void require_replayed_ops(StageContext& context) {
  for (const BackendUnderTest& tested : context.backends) {
    for (const harness::Op* op : tested.ops) {
      if (tested.ops_replayed.contains(std::string(op->name()))) continue;
      context.add_gap({fmt::format("{} on {}", op->name(), tested.name),
                       "--skip names fuzzing, and no other case of this op ran", true});
    }
  }
}

void run_stages(StageContext& context) {
  const auto is_wanted = [&](const std::string& stage) {
    const bool is_skipped = context.skips(stage);
    if (is_skipped || support::was_interrupted())
      context.add_gap({stage, is_skipped ? "--skip names it" : "the run was interrupted"});
    return !is_skipped && !support::was_interrupted();
  };
  const auto on_each_backend =
      [&](void (*stage)(StageContext&, BackendUnderTest&, support::Deadline), double share) {
        const support::Deadline deadline = context.allow(share);
        auto backends_left = static_cast<double>(context.backends.size());
        for (BackendUnderTest& tested : context.backends)
          stage(context, tested, deadline.within(deadline.seconds_left() / backends_left--));
      };
  on_each_backend(recheck_findings, 0.15);
  // These two take as long as they need. The stages after them share what is left.
  if (is_wanted("corpus")) {
    for (BackendUnderTest& tested : context.backends) replay_corpus(context, tested);
  }
  for (BackendUnderTest& tested : context.backends) replay_pending(context, tested);
  on_each_backend(replay_inputs, 0.2);
  for (BackendUnderTest& tested : context.backends) read_edge_places(context, tested);
  if (is_wanted("properties")) on_each_backend(run_properties, 0.1);
  if (is_wanted("sanitizer")) {
    const auto gpus = std::ranges::find_if(
        context.backends, [](const BackendUnderTest& tested) { return tested.gpus() > 0; });
    gpus != context.backends.end() ? run_sanitizers(context, *gpus, context.allow(0.2))
                                   : context.add_gap({"compute-sanitizer", "it needs a GPU"});
  }
  // Only shard 1 runs the benchmarks, since times are comparable only if they come from one
  // machine.
  if (context.options.shard == 1 && is_wanted("benchmarks"))
    run_benchmarks(context, context.allow(0.3));
  if (is_wanted("fuzzing")) fuzz_in_turns(context);
  if (context.skips("fuzzing")) require_replayed_ops(context);
}

void test_and_examine(StageContext& context, const ReportFolder& folder) {
  std::optional<support::ScratchFolder> scratch;
  try {
    context.scratch = scratch.emplace(folder.path()).path();
    for (BackendUnderTest& tested : context.backends) load_saved_inputs(context, tested);
    run_stages(context);
  } catch (const std::exception& error) {
    context.add_gap({"the rest of the night", error.what(), true});
  }
  examine_findings(context);
  measure_coverage(context);
  for (const BackendUnderTest& tested : context.backends) {
    doubt_unreplayed_cases(context, tested);
    for (const harness::Op* op : tested.ops) {
      context.night.ops[std::string(op->name())].saved_inputs +=
          std::ssize(cases_in(context.state.path() / inputs_folder(tested.name, op->name())));
    }
  }
}

}  // namespace

ExitStatus run_night(const NightOptions& options) {
  const support::Clock::time_point start = support::Clock::now();
  const double for_the_reports = std::clamp(0.02 * options.time, 0.6, 10.0);
  const support::Deadline end =
      support::Deadline().within(options.time - std::min(for_the_reports, options.time / 4));
  support::catch_interrupts();
  withdraw_reports(options.folders.out);
  find_cases(options.corpus);  // A wrong path is refused before any folder is made.

  NightSummary night{.runs = {begin_run(options)},
                     .threshold = options.threshold_percent / 100,
                     .command = options.command};
  std::list<BackendUnderTest> backends = open_backends(options, night);
  const ReportFolder folder(options.folders.out);
  const auto state = StateFolder::open_or_create(options.folders.state_or_default());
  StageContext context{options, end, state, state.read(), std::move(night), std::move(backends)};
  folder.set_reports_aside();
  Run& run = context.night.runs.front();
  run.last_known_night = context.history.last_night();
  context.seed = run.seed + (static_cast<uint64_t>(options.shard - 1) << 32);
  context.night.state = state.path();
  context.enter_backends();

  test_and_examine(context, folder);
  run.seconds = support::Seconds(support::Clock::now() - start).count();
  run.interrupted = support::was_interrupted();
  if (run.interrupted) context.night.gaps.push_back(Gap::of_interruption());
  const bool is_shard = options.shards > 0;
  using Entry = ReportFolder::Entry;
  if (folder.conclude(context.night, state, is_shard ? Entry::kLeftToMerge : Entry::kRecorded) &&
      !is_shard) {
    state.remove_pending(context.night.settled);
  }
  return context.night.exit_status();
}

}  // namespace kvassay::campaign
