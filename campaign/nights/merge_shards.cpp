#include "campaign/nights/merge_shards.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "campaign/cases/case_storage.h"
#include "campaign/reports/report_folder.h"
#include "support/files.h"
#include "support/text.h"

namespace kvassay::campaign {
namespace {

namespace fs = std::filesystem;

struct Shard {
  fs::path folder;
  NightSummary night = {};
};

void add_stage(std::vector<Stage>& stages, const Stage& stage) {
  const auto same = std::ranges::find_if(stages, [&](const Stage& other) {
    return other.name == stage.name && other.backend == stage.backend;
  });
  if (same == stages.end()) return stages.push_back(stage);
  same->seconds = std::max(same->seconds, stage.seconds);
  same->passed += stage.passed;
  same->failed += stage.failed;
  for (const auto& [reason, count] : stage.skips) same->skip(reason, count);
}

void add_tally(OpTally& total, const OpTally& part) {
  total.valid += part.valid;
  total.bad_data += part.bad_data;
  total.refused += part.refused;
  total.seconds += part.seconds;
  // Take the maximum and not the sum, since shards find much the same inputs and may share one
  // folder.
  total.gains = std::max(total.gains, part.gains);
  total.saved_inputs = std::max(total.saved_inputs, part.saved_inputs);
  for (const auto& [variant, launches] : part.launches) total.launches[variant] += launches;
  total.rules_fired.insert(part.rules_fired.begin(), part.rules_fired.end());
  total.rules_not_fired.insert(part.rules_not_fired.begin(), part.rules_not_fired.end());
  for (const std::string& rule : total.rules_fired) total.rules_not_fired.erase(rule);
}

void add_shard(NightSummary& night, const NightSummary& part) {
  night.runs.push_back(part.runs.front());
  for (const auto& [backend, devices] : part.devices)
    night.devices[backend].insert(devices.begin(), devices.end());
  std::ranges::copy(part.findings, std::back_inserter(night.findings));
  for (const Stage& stage : part.stages) add_stage(night.stages, stage);
  for (const auto& [op, tally] : part.ops) add_tally(night.ops[op], tally);
  for (const auto& [file, coverage] : part.coverage) {
    const std::set<int64_t>& missed = coverage.missed;
    std::erase_if(night.coverage.try_emplace(file, coverage).first->second.missed,
                  [&](int64_t line) { return !missed.contains(line); });
  }
  for (const auto& [name, ledger] : part.ledgers) night.ledgers[name].join(ledger);
  for (const KnownPlugin& plugin : part.plugins) remember(plugin, night.plugins);
  if (!part.timings || night.timings) return;
  night.timings = part.timings;
  night.baseline = part.baseline;
  night.threshold = part.threshold;
}

// A gap that all shards have is listed once. Any other gap is listed with the number of its shard.
void add_gaps(NightSummary& night, const std::map<int64_t, Shard>& shards) {
  for (const auto& [index, shard] : shards) {
    for (Gap gap : shard.night.gaps) {
      const auto has_it = [&](const auto& other) {
        return std::ranges::count(other.second.night.gaps, gap) > 0;
      };
      if (!std::ranges::all_of(shards, has_it))
        gap.what = fmt::format("shard {}: {}", index, gap.what);
      if (std::ranges::count(night.gaps, gap) == 0) night.gaps.push_back(gap);
    }
  }
}

// Adds a gap for each sign that a shard has not done its share, beyond those that it has reported.
void check_shard(NightSummary& night, const NightSummary& shard, const History& history) {
  const Run& run = shard.runs.front();
  const std::string name = fmt::format("shard {} of {}", run.shard, run.shards);
  if (shard.execs() == 0) night.gaps.push_back({name, "no case ran in it", true});
  for (const NightFinding& finding : shard.findings) {
    const bool would_be_lost =
        finding.fails_the_run() && finding.tonight.failures == 0 &&
        std::ranges::count(history.records, finding.record.id, &Record::id) == 0;
    if (!would_be_lost) continue;
    night.gaps.push_back({fmt::format("{} in {}", finding.record.id, name),
                          "the finding is open in the shard's state, but the state that --state "
                          "names does not know it",
                          true});
  }
  const Run& first = night.runs.front();
  if (run.corpus_files != first.corpus_files) {
    night.gaps.push_back(
        {"part of the corpus",
         fmt::format(
             "shard {} saw a corpus of {}, but shard {} saw one of {}. Give every shard the same "
             "--corpus and --skip.",
             first.shard, support::counted(first.corpus_files, "file"), run.shard,
             support::with_commas(run.corpus_files)),
         true});
  }
  for (const auto& [backend, devices] : night.devices) {
    if (shard.devices.contains(backend)) continue;
    night.gaps.push_back({fmt::format("{} in {}", backend, name),
                          "other shards tested this backend, and this one did not, so its share of "
                          "the corpus was not replayed there",
                          true});
  }
}

// Returns the shards by their number. Each folder that holds no shard adds an entry to `troubles`.
std::map<int64_t, Shard> load_shards(const MergeOptions& options,
                                     std::vector<std::string>& troubles) {
  std::map<int64_t, Shard> shards;
  for (const std::string& folder : options.shard_folders) {
    Shard shard{folder};
    try {
      shard.night = load_night(folder);
    } catch (const support::CannotRun& error) {
      troubles.emplace_back(error.what());
      continue;
    }
    if (shard.night.runs.size() > 1)
      throw support::CannotRun(folder + " is a merged night, not a shard");
    const Run run = shard.night.runs.front();
    if (options.shards > 0 && run.shards != options.shards) {
      throw support::CannotRun(fmt::format("{} is shard {} of {}, and not of {}", folder, run.shard,
                                           run.shards, options.shards));
    }
    for (const auto& [index, other] : shards) {
      const Run& its = other.night.runs.front();
      if (its.shards == run.shards && its.label == run.label &&
          (index != run.shard || its.id == run.id))
        continue;
      throw support::CannotRun(
          fmt::format("{} (shard {} of {}, labelled '{}') and {} (shard {} of {}, "
                      "labelled '{}') do not belong to the same night",
                      other.folder.string(), index, its.shards, its.label, folder, run.shard,
                      run.shards, run.label));
    }
    shards.emplace(run.shard, std::move(shard));
  }
  return shards;
}

// A shard is stale if an earlier night has merged it, and another of these shards cannot belong to
// that night. Its folder then holds a result that tonight's run has failed to replace.
void drop_stale_shards(std::map<int64_t, Shard>& shards, const History& history,
                       std::vector<std::string>& troubles) {
  std::vector<Run> runs;
  runs.reserve(shards.size());
  for (const auto& [index, shard] : shards) runs.push_back(shard.night.runs.front());
  for (auto past = history.nights.begin(); past != history.nights.end(); ++past) {
    const auto is_stranger = [&](const Run& run) {
      const auto has_its_place = [&](const std::string& id) {
        return id.ends_with(fmt::format("-{}", run.shard));
      };
      const bool is_too_late = past + 1 != history.nights.end() && run.started > past[1].started;
      return !past->runs.contains(run.id) &&
             (is_too_late || std::ranges::any_of(past->runs, has_its_place));
    };
    if (std::ranges::none_of(runs, is_stranger)) continue;
    for (const Run& run : runs) {
      if (!past->runs.contains(run.id)) continue;
      troubles.push_back(fmt::format("{} is left over from night {}",
                                     shards.at(run.shard).folder.string(), past->number));
      shards.erase(run.shard);
    }
  }
}

void require_some(const std::map<int64_t, Shard>& shards,
                  const std::vector<std::string>& troubles) {
  if (!shards.empty()) return;
  throw support::CannotRun(fmt::format(
      "every shard is missing, so there is nothing to merge:\n  {}", fmt::join(troubles, "\n  ")));
}

// Copies all of the shard's inputs. The next night's replay removes those that are not needed.
void copy_inputs(const fs::path& shard, const StateFolder& state) {
  std::error_code absent;
  for (const auto& entry : fs::recursive_directory_iterator(shard / "inputs", absent)) {
    const fs::path copy = state.path() / entry.path().lexically_relative(shard);
    if (is_named_by_digest(entry) && entry.is_regular_file() && !fs::exists(copy))
      support::save(copy, support::load(entry));
  }
}

}  // namespace

void withdraw_merged_reports(const MergeOptions& options) {
  for (const std::string& folder : options.shard_folders) {
    std::error_code absent;
    if (fs::equivalent(folder, options.folders.out, absent))
      throw support::CannotRun(folder + ": --out would overwrite this shard");
  }
  withdraw_reports(options.folders.out);
}

ExitStatus run_merge(const MergeOptions& options) {
  withdraw_merged_reports(options);
  std::vector<std::string> troubles;
  std::map<int64_t, Shard> shards = load_shards(options, troubles);
  require_some(shards, troubles);
  const ReportFolder folder(options.folders.out);
  const auto state = StateFolder::open_or_create(options.folders.state_or_default());
  const History history = state.read();
  drop_stale_shards(shards, history, troubles);
  require_some(shards, troubles);

  NightSummary night{.command = options.command};
  for (const auto& [index, shard] : shards) add_shard(night, shard.night);
  const int64_t count = night.runs.front().shards;
  for (int64_t index = 1; index <= count; ++index) {
    if (const auto shard = shards.find(index); shard != shards.end()) {
      check_shard(night, shard->second.night, history);
      continue;
    }
    night.gaps.push_back(
        {fmt::format("shard {} of {}", index, count),
         fmt::format("it is missing{}{}", troubles.empty() ? "" : ": ", fmt::join(troubles, "; ")),
         true});
  }
  add_gaps(night, shards);
  std::set<std::string> settled;
  for (const auto& [index, shard] : shards) {
    const std::string& run = shard.night.runs.front().id;
    const auto has_it = [&](const PastNight& past) { return past.runs.contains(run); };
    if (std::ranges::any_of(history.nights, has_it)) continue;
    settled.insert(shard.night.settled.begin(), shard.night.settled.end());
    try {
      copy_inputs(shard.folder, state);
    } catch (const support::CannotRun& error) {
      night.gaps.push_back(
          {fmt::format("Saving the inputs of shard {}", index), error.what(), true});
    }
  }
  if (folder.conclude(night, state, ReportFolder::Entry::kRecorded)) state.remove_pending(settled);
  return night.exit_status();
}

}  // namespace kvassay::campaign
