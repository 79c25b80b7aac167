#include "campaign/nights/run_night.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <ctime>
#include <random>

#include "campaign/cases/case_paths.h"
#include "campaign/reports/report_folder.h"
#include "campaign/reports/reports.h"
#include "campaign/stages/stage_context.h"
#include "campaign/state/json_files.h"
#include "campaign/workers/case_runner.h"
#include "support/scratch_folder.h"
#include "support/text.h"

namespace kvassay::cli {
namespace {

namespace fs = std::filesystem;

Run begin_run(const NightlyOptions& options) {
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

void prepare_lane(Shift& shift, Lane& lane) {
  const Backend& backend = lane.backend();
  for (const harness::Op* op : lane.ops) {
    const fs::path inputs = inputs_folder(lane.name, op->name());
    std::vector<fs::path> folders{shift.state.path() / inputs};
    if (shift.options.shards > 0) folders.push_back(shift.options.folders.out / inputs);
    lane.pools.emplace(op, folders);
    std::ranges::move(cases_in(folders.front()), std::back_inserter(lane.saved_inputs));
    OpTally& tally = shift.night.ops[std::string(op->name())];
    for (const Rule& rule : op->rules()) {
      if (backend.is_held_to(*op, rule.id)) tally.rules_not_fired.emplace(rule.id);
    }
  }
}

void read_edge_places(Shift& shift, Lane& lane) {
  shift.run_stage("kernel coverage", lane.name, [&](Stage&) {
    CaseRunner runner(lane.backend(), {}, shift.allow(0.2));
    try {
      lane.edge_places = runner.run({.wants_places = true}, Seconds(60)).text;
    } catch (const OutOfTime&) {
      shift.add_gap({"kernel coverage", why_time_is_up()});
    }
  });
}

void measure_coverage(Shift& shift) {
  const auto lane = std::ranges::find(shift.lanes, "emulator", &Lane::name);
  if (lane == shift.lanes.end())
    return shift.add_gap({"kernel coverage", "it is measured on the emulator backend"});
  ByName<std::map<int64_t, bool>> files;
  size_t edge = 0;
  for (const std::string_view place : split(lane->edge_places, '\n')) {
    const bool is_reached = edge < lane->edges_reached.size() && lane->edges_reached[edge];
    ++edge;
    const size_t folder = place.rfind("/optimized/");
    const size_t colon = place.rfind(':');
    if (folder == std::string_view::npos || colon < folder) continue;
    const std::string_view file = place.substr(folder + 1, colon - folder - 1);
    int64_t line = 0;
    std::from_chars(place.data() + colon + 1, place.data() + place.size(), line);
    if (line > 0 && (file.ends_with(".cu") || file.ends_with(".cuh")))
      files[std::string(file)][line] |= is_reached;
  }
  if (files.empty() && edge > 0)
    shift.add_gap(
        {"kernel coverage", "it needs llvm-symbolizer, and workers that are not stripped"});
  for (const auto& [file, lines] : files) {
    FileCoverage& coverage = shift.night.coverage[file] = {std::ssize(lines)};
    for (const auto& [line, is_reached] : lines) {
      if (!is_reached) coverage.missed.insert(line);
    }
  }
}

// A night without fuzzing must at least have replayed something of each op.
void require_replayed_ops(Shift& shift) {
  for (const Lane& lane : shift.lanes) {
    for (const harness::Op* op : lane.ops) {
      if (lane.ops_replayed.contains(std::string(op->name()))) continue;
      shift.add_gap({fmt::format("{} on {}", op->name(), lane.name),
                     "--skip names fuzzing, and no other case of this op ran", true});
    }
  }
}

void run_stages(Shift& shift) {
  const auto is_wanted = [&](const std::string& stage) {
    const bool is_skipped = shift.skips(stage);
    if (is_skipped || was_interrupted())
      shift.add_gap({stage, is_skipped ? "--skip names it" : "the run was interrupted"});
    return !is_skipped && !was_interrupted();
  };
  const auto on_each_lane = [&](void (*stage)(Shift&, Lane&, Deadline), double share) {
    const Deadline deadline = shift.allow(share);
    auto lanes_left = static_cast<double>(shift.lanes.size());
    for (Lane& lane : shift.lanes)
      stage(shift, lane, deadline.within(deadline.seconds_left() / lanes_left--));
  };
  on_each_lane(recheck_findings, 0.15);
  // These two take as long as they need. The stages after them share what is left.
  if (is_wanted("corpus")) {
    for (Lane& lane : shift.lanes) replay_corpus(shift, lane);
  }
  for (Lane& lane : shift.lanes) replay_pending(shift, lane);
  on_each_lane(replay_inputs, 0.2);
  for (Lane& lane : shift.lanes) {
    if (lane.name == "emulator") read_edge_places(shift, lane);
  }
  if (is_wanted("properties")) on_each_lane(run_properties, 0.1);
  if (is_wanted("sanitizer")) {
    const auto gpus =
        std::ranges::find_if(shift.lanes, [](const Lane& lane) { return lane.gpus() > 0; });
    gpus != shift.lanes.end() ? run_sanitizers(shift, *gpus, shift.allow(0.2))
                              : shift.add_gap({"compute-sanitizer", "it needs a GPU"});
  }
  // Times are comparable only if they come from one machine.
  if (shift.options.shard == 1 && is_wanted("benchmarks")) run_benchmarks(shift, shift.allow(0.3));
  if (is_wanted("fuzzing")) fuzz_in_turns(shift);
  if (shift.skips("fuzzing")) require_replayed_ops(shift);
}

void work_the_night(Shift& shift, const NightFolder& folder) {
  std::optional<ScratchFolder> scratch;
  try {
    shift.scratch = scratch.emplace(folder.path()).path();
    for (Lane& lane : shift.lanes) prepare_lane(shift, lane);
    run_stages(shift);
  } catch (const std::exception& error) {
    shift.add_gap({"the rest of the night", error.what(), true});
  }
  examine_findings(shift);
  measure_coverage(shift);
  for (const Lane& lane : shift.lanes) {
    doubt_unreplayed_cases(shift, lane);
    for (const harness::Op* op : lane.ops) {
      shift.night.ops[std::string(op->name())].saved_inputs +=
          std::ssize(cases_in(shift.state.path() / inputs_folder(lane.name, op->name())));
    }
  }
}

}  // namespace

std::string Folders::state_or_default() const {
  std::error_code absent;
  if (fs::equivalent(out, state, absent)) throw CannotRun("--state and --out must be two folders");
  return state.empty() ? out + "/state" : state;
}

ExitStatus run_nightly(const NightlyOptions& options) {
  const Clock::time_point start = Clock::now();
  const double for_the_reports = std::clamp(0.02 * options.time, 0.6, 10.0);
  const Deadline end =
      Deadline().within(options.time - std::min(for_the_reports, options.time / 4));
  catch_interrupts();
  withdraw_reports(options.folders.out);
  find_cases(options.corpus);  // A wrong path is refused before any folder is made.

  Night night{.runs = {begin_run(options)},
              .threshold = options.threshold_percent / 100,
              .command = options.command};
  std::list<Lane> lanes = open_lanes(options, night);
  const NightFolder folder(options.folders.out);
  const auto state = StateFolder::open_or_create(options.folders.state_or_default());
  Shift shift{options, end, state, state.read(), std::move(night), std::move(lanes)};
  folder.set_reports_aside();
  Run& run = shift.night.runs.front();
  run.last_known_night = shift.history.last_night();
  shift.seed = run.seed + (static_cast<uint64_t>(options.shard - 1) << 32);
  shift.night.state = state.path();
  enter_lanes(shift);

  work_the_night(shift, folder);
  run.seconds = Seconds(Clock::now() - start).count();
  run.interrupted = was_interrupted();
  if (run.interrupted) shift.night.gaps.push_back(Gap::of_interruption());
  const bool is_shard = options.shards > 0;
  using Entry = NightFolder::Entry;
  if (folder.conclude(shift.night, state, is_shard ? Entry::kLeftToMerge : Entry::kRecorded) &&
      !is_shard) {
    state.remove_pending(shift.night.settled);
  }
  return shift.night.exit_status();
}

ExitStatus run_report(const std::string& folder) {
  Night night = load_night(folder);
  for (NightFinding& finding : night.findings) {  // The folder may have been moved.
    finding.replay = replay_command(finding.record, night.command,
                                    fs::path(folder) / case_file_in_night(finding.record));
  }
  NightFolder(folder).save_reports(night);
  print(terminal_report(night));
  return night.exit_status();
}

}  // namespace kvassay::cli
