// The stages that replay case files.
#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <random>

#include "campaign/cases/case_paths.h"
#include "campaign/cases/case_storage.h"
#include "campaign/installation.h"
#include "campaign/stages/stage_context.h"
#include "campaign/workers/case_runner.h"
#include "campaign/workers/compute_sanitizer.h"
#include "campaign/workers/reference_skips.h"
#include "fuzz/skip_counts.h"
#include "harness/files/stored_case.h"
#include "harness/judging/run_case.h"
#include "harness/plugins/promised.h"
#include "support/file_error.h"
#include "support/text.h"

namespace kvassay::cli {
namespace {

namespace fs = std::filesystem;
using Outcome = harness::Verdict::Status;
using Files = std::vector<fs::path>;

enum class Source : uint8_t { kCorpus, kPending, kSavedInputs };

// A sequence goes by its last call.
std::string main_op(const harness::Case& call) {
  return call.calls.empty() ? call.op : call.calls.back().op;
}

std::optional<harness::Case> try_reading(const fs::path& file, const Shift& shift) {
  try {
    return harness::read_case_file(file, shift.options.max_memory);
  } catch (const support::FileError&) {
    return std::nullopt;
  }
}

std::set<fs::path> users_files(const NightlyOptions& options) {
  const Files files = find_cases(options.corpus);
  return {files.begin(), files.end()};
}

// The user's cases and then those that are shipped, each of them once.
Files whole_corpus(const NightlyOptions& options) {
  std::vector<std::string> paths = options.corpus;
  paths.push_back(installed("share/kvassay/corpus"));
  std::set<fs::path> seen;
  Files files;
  for (const fs::path& file : find_cases(paths)) {
    std::error_code left_to_the_reader;
    if (seen.insert(fs::weakly_canonical(file, left_to_the_reader)).second) files.push_back(file);
  }
  return files;
}

// This run's share of the corpus. A file that --corpus names is never left out for its op.
Files corpus_share(const Shift& shift, const Lane& lane) {
  Files files;
  size_t index = 0;
  for (const fs::path& file : whole_corpus(shift.options)) {
    if (!shift.is_in_shard(index++)) continue;
    const bool is_wanted = lane.ops.size() == harness::all_ops().size() ||
                           std::ranges::count(shift.options.corpus, file.string()) > 0;
    const auto call = is_wanted ? std::nullopt : try_reading(file, shift);
    if (!call || std::ranges::count(lane.ops, main_op(*call), &harness::Op::name) > 0)
      files.push_back(file);
  }
  return files;
}

// A worker that dies while it tries every kernel variant cannot say which one it was in. This
// forces that variant on the case, or else no rerun would fail.
void force_fatal_variant(Failure& failure, CaseRunner& runner, Seconds timeout) {
  const Seconds patience =
      failure.fault.kind == harness::Fault::Kind::kHang ? std::min(timeout, Seconds(2)) : timeout;
  const auto fails = [&](const harness::Case& call) {
    return runner.run({write_case(call)}, patience).verdict.status == Outcome::kFailed;
  };
  harness::Case call = *failure.call;
  if (fails(call)) return;
  for (const std::string_view variant : op_of(call).variants()) {
    for (const bool graph : {false, true}) {
      call.conditions.variant = variant;
      call.conditions.graph = graph;
      if (!fails(call)) continue;
      failure.call = call;
      return;
    }
  }
}

// One stage's replay of some files.
class Replay {
 public:
  Replay(Shift& shift, Lane& lane, Stage& stage, Source source, ReplayPlan plan)
      : shift_(shift),
        lane_(lane),
        stage_(stage),
        source_(source),
        plan_(std::move(plan)),
        ledger_name_(ledger_name(lane.name, plan_.sanitizer)),
        users_files_(users_files(shift.options)) {}

  // No case starts after `last_start`, but one that has started may go on until the plan's
  // deadline, so that a hang is seen as one. Gives the files that have no result.
  Files run(std::span<const Backend> workers, std::span<const fs::path> files,
            Deadline last_start) {
    std::vector<Item> items(files.begin(), files.end());
    std::atomic<double> held_back = shift_.seconds_for_findings();
    std::vector<CaseSource> sources;
    sources.reserve(items.size());
    for (Item& item : items) {
      sources.emplace_back([&] {
        if (last_start.has_passed() || shift_.end.seconds_left() <= held_back) throw OutOfTime();
        item.start = Clock::now();
        harness::CaseText text = harness::read_case_text(item.file);
        item.digest = digest(text.json);
        return text;
      });
    }
    std::exception_ptr breakdown;
    try {
      replay_each(workers, plan_, sources, [&](size_t index, Replayed result) {
        hear(items[index], std::move(result));
        held_back = shift_.seconds_for_findings();
      });
    } catch (const CannotRun&) {
      breakdown = std::current_exception();
    }
    for (const auto& [reason, count] : skips_.by_reason()) stage_.skip(reason, count);
    note_lost_cases();
    if (breakdown) std::rethrow_exception(breakdown);
    return unfinished(items);
  }

 private:
  struct Item {
    explicit Item(fs::path path) : file(std::move(path)) {}

    fs::path file;
    std::string digest;
    std::optional<Clock::time_point> start;
    bool has_result = false;
  };

  Files unfinished(const std::vector<Item>& items) {
    Files files;
    for (const Item& item : items) {
      if (item.has_result) continue;
      files.push_back(item.file);
      const double seconds = item.start ? Seconds(Clock::now() - *item.start).count() : 0;
      if (seconds > 1 && plan_.sanitizer.empty() && !was_interrupted())
        shift_.add_gap(Gap::of_possible_hang(title_of(item), seconds));
    }
    return files;
  }

  std::string title_of(const Item& item) const {
    return fmt::format("{} on {}", item.file.string(), lane_.name);
  }

  CaseLedger& tonight() { return shift_.night.ledgers[ledger_name_]; }

  // Nothing if no night has kept a ledger for this backend.
  const CaseLedger* earlier() const {
    const auto found = shift_.history.ledgers.find(ledger_name_);
    return found != shift_.history.ledgers.end() ? &found->second : nullptr;
  }

  bool was_saved_by_fuzzer(const Item& item) const {
    return source_ == Source::kSavedInputs && is_named_by_digest(item.file);
  }

  bool passed_before(const Item& item) const {
    return source_ != Source::kPending && earlier() != nullptr &&
           earlier()->has_passed(item.digest, was_saved_by_fuzzer(item));
  }

  void hear(Item& item, Replayed result) {
    item.has_result = true;
    lane_.replayed[plan_.sanitizer].insert(item.file);
    if (!result.reply.unreadable.empty()) return hear_unreadable(item, result.reply.unreadable);
    const harness::Verdict& verdict = result.reply.verdict;
    std::optional<harness::Case> call = try_reading(item.file, shift_);
    if (verdict.status == Outcome::kSkipped) return hear_skip(item, call, verdict.fault.what);
    if (call) lane_.ops_replayed.insert(main_op(*call));
    if (verdict.status == Outcome::kFailed) {
      hear_failure(item, std::move(call), std::move(result));
    } else {
      hear_pass(item, call, result.reply);
    }
    if (source_ == Source::kPending) shift_.settle(item.file);
  }

  void hear_unreadable(const Item& item, const std::string& why) {
    // Another run may have removed a file from the state.
    std::error_code ignored;
    const bool is_gone = source_ != Source::kCorpus && !fs::exists(item.file, ignored);
    skips_.add(is_gone ? "another run has removed its file"
                       : "its file cannot be read, or it needs more than --max-memory");
    if (!is_gone) shift_.add_gap({item.file, why, !was_saved_by_fuzzer(item)});
  }

  void hear_skip(const Item& item, const std::optional<harness::Case>& call,
                 const std::string& why) {
    skips_.add(why);
    if (source_ != Source::kCorpus) return;
    const Backend& backend = lane_.backend();
    const bool is_owed = plan_.sanitizer.empty() && users_files_.contains(item.file) &&
                         (std::ranges::count(shift_.options.corpus, item.file.string()) > 0 ||
                          !call || has_passed_reference_limit(why) ||
                          harness::is_promised(*call, backend.name, backend.supports));
    if (is_owed) {
      shift_.add_gap({title_of(item), "--corpus asks for it, and it was skipped: " + why, true});
    } else if (passed_before(item)) {
      tonight().skipped.insert(item.digest);
      if (lost_cases_++ == 0) first_lost_case_ = fmt::format("{}: {}", item.file.string(), why);
    }
  }

  void note_lost_cases() {
    if (lost_cases_ == 0) return;
    shift_.add_gap(shift_.night.loss_of(
        skipped_cases_part(ledger_name_),
        fmt::format("the corpus has {} that passed on an earlier night and got skipped tonight, "
                    "such as {}",
                    counted(lost_cases_, "case"), first_lost_case_)));
  }

  void hear_pass(const Item& item, const std::optional<harness::Case>& call,
                 const fuzz::Reply& reply) {
    ++stage_.passed;
    // The ledger lists a saved input only while it fails.
    const bool is_implied =
        was_saved_by_fuzzer(item) && (earlier() == nullptr || passed_before(item));
    if (source_ != Source::kPending && !is_implied) tonight().passed.insert(item.digest);
    lane_.note_reached(reply.features);
    const std::string& rule = reply.verdict.rule;
    for (auto& [op, tally] : shift_.night.ops) {
      if (tally.rules_not_fired.erase(rule) > 0) tally.rules_fired.insert(rule);
    }
    if (source_ != Source::kSavedInputs || !call) return;
    const harness::Op* op = harness::find_op(item.file.parent_path().filename().string());
    lane_.pools.at(op).add_saved(item.file, call->note, reply);
  }

  void hear_failure(const Item& item, std::optional<harness::Case> call, Replayed result) {
    ++stage_.failed;
    // A worker that lives sends the case with the conditions under which it failed.
    const bool has_died = result.reply.text.empty();
    if (!has_died) call = harness::read_case(result.reply.text, plan_.job.max_memory);
    if (!call) {
      return shift_.add_gap(
          {title_of(item), "it failed, and its file could not be read again", true});
    }
    Failure failure = failure_of(*std::move(call), std::move(result));
    if (has_died && plan_.job.every_variant && plan_.sanitizer.empty() &&
        !lane_.backend().is_plugin() && failure.call->calls.empty())
      find_variant(failure);
    if (source_ == Source::kCorpus) failure.origin = item.file;
    // A fault that is back again explains why a case that used to pass now fails.
    const auto explains_it = [&](const Record& record) {
      return record.subject == failure.op && record.needs.covers(Observation::of(failure));
    };
    failure.passed_before =
        passed_before(item) && std::ranges::none_of(lane_.returned, explains_it);
    if (source_ != Source::kPending) tonight().failing.insert(item.digest);
    shift_.add_failure(lane_, std::move(failure), plan_.sanitizer);
  }

  void find_variant(Failure& failure) {
    CaseRunner runner(lane_.backend(), {.max_memory = plan_.job.max_memory}, plan_.deadline);
    try {
      force_fatal_variant(failure, runner, plan_.timeout);
    } catch (const OutOfTime&) {
      shift_.say("there was no time to find the kernel variant that fails");
    } catch (const CannotRun& error) {
      shift_.add_gap({"the search for a failing kernel variant", error.what(), true});
    }
  }

  Shift& shift_;
  Lane& lane_;
  Stage& stage_;
  Source source_;
  ReplayPlan plan_;
  std::string ledger_name_;
  std::set<fs::path> users_files_;
  fuzz::SkipCounts skips_;
  int64_t lost_cases_ = 0;
  std::string first_lost_case_;
};

// Each night has another order, so that short nights do not always leave out the same files. The
// user's own come first.
Files shuffled(Files files, const Shift& shift) {
  std::ranges::shuffle(files, std::mt19937_64(shift.seed));
  const std::set<fs::path> own = users_files(shift.options);
  std::ranges::partition(files, [&](const fs::path& file) { return own.contains(file); });
  return files;
}

// The night is incomplete unless every file gets a result.
void replay_all(Shift& shift, Lane& lane, Stage& stage, Source source, const Files& files) {
  ReplayPlan plan = shift.replay_plan(shift.end);
  plan.job.every_variant = source == Source::kCorpus;
  const Files left =
      Replay(shift, lane, stage, source, plan).run(lane.workers, shuffled(files, shift), shift.end);
  if (left.empty()) return;
  shift.add_gap({fmt::format("{} on {}: {} of {}", stage.name, lane.name,
                             with_commas(std::ssize(left)), counted(std::ssize(files), "case")),
                 why_time_is_up(), true});
}

// The ops whose cases may fail since tonight without a finding of their own.
std::set<std::string> newly_faulty_ops(const Shift& shift, const Lane& lane) {
  const bool is_first_ledger = !shift.history.ledgers.contains(lane.name);
  std::set<std::string> ops;
  for (const NightFinding& finding : shift.night.findings) {
    const Record& record = finding.record;
    const bool is_news = is_open(record) ? is_first_ledger : finding.tonight.failures > 0;
    if (record.backend == lane.name && is_news) ops.insert(record.subject);
  }
  return ops;
}

}  // namespace

void replay_corpus(Shift& shift, Lane& lane) {
  shift.run_stage("corpus", lane.name, [&](Stage& stage) {
    shift.night.runs.front().corpus_files = std::ssize(whole_corpus(shift.options));
    replay_all(shift, lane, stage, Source::kCorpus, corpus_share(shift, lane));
  });
}

void replay_pending(Shift& shift, Lane& lane) {
  Files files = cases_in(shift.state.pending(lane.name));
  // This run has just saved some of them itself.
  std::erase_if(files, [&](const fs::path& file) {
    return shift.night.settled.contains(file.parent_path().filename() / file.filename());
  });
  if (files.empty()) return;
  shift.run_stage("pending cases", lane.name,
                  [&](Stage& stage) { replay_all(shift, lane, stage, Source::kPending, files); });
}

// Every shard replays them all, since it has to know what they reach.
void replay_inputs(Shift& shift, Lane& lane, Deadline deadline) {
  if (lane.saved_inputs.empty()) return;
  shift.run_stage("saved inputs", lane.name, [&](Stage& stage) {
    Replay(shift, lane, stage, Source::kSavedInputs, shift.replay_plan(shift.end))
        .run(lane.workers, shuffled(lane.saved_inputs, shift), deadline);
    shift.note_shortfall(stage, std::ssize(lane.saved_inputs), "case");
  });
}

void run_sanitizers(Shift& shift, Lane& lane, Deadline deadline) {
  const std::string part = lane.name + "/sanitizer";
  const double seconds_a_tool = deadline.seconds_left() / kSanitizerTools.size();
  for (const std::string_view tool : kSanitizerTools) {
    shift.run_stage(std::string(tool), lane.name, [&](Stage& stage) {
      const Deadline share = shift.allow(1).within(seconds_a_tool);
      const Deadline first_result = shift.for_first_result(share);
      std::vector<Backend> workers;
      try {
        for (const Backend& worker : lane.workers)
          workers.push_back(under_sanitizer(worker, tool, first_result));
      } catch (const NoSanitizer& reason) {
        shift.scope().note_search(part, false);
        return shift.add_gap({"compute-sanitizer", reason.what()});
      }
      shift.scope().note_search(part, true);
      const auto replay = [&](std::span<const fs::path> some, Deadline end) {
        Replay(shift, lane, stage, Source::kCorpus, shift.replay_plan(end, stage.name))
            .run(workers, some, end);
      };
      // The tool reports on a batch of cases only at its end, so the first batch is a small one.
      constexpr size_t kFirstBatch = 4;
      const Files files = shuffled(corpus_share(shift, lane), shift);
      const size_t first = std::min(kFirstBatch, files.size());
      replay(std::span(files).first(first), first_result);
      replay(std::span(files).subspan(first), share);
      if (stage.skipped == std::ssize(files) && !files.empty())
        shift.add_gap({fmt::format("{} on {}", tool, lane.name), "every case was skipped", true});
      shift.note_shortfall(stage, std::ssize(files), "case");
    });
  }
}

// A case that was not replayed on the night when a fault appeared may fail for that fault on a
// later night. So it stops counting as one that has passed.
void doubt_unreplayed_cases(Shift& shift, const Lane& lane) {
  shift.night.ledgers.try_emplace(lane.name);
  const std::set<std::string> ops = newly_faulty_ops(shift, lane);
  if (ops.empty()) return;
  const auto doubt = [&](const fs::path& file, const std::string& sanitizer) {
    if (lane.replayed.contains(sanitizer) && lane.replayed.at(sanitizer).contains(file)) return;
    shift.night.ledgers[ledger_name(lane.name, sanitizer)].failing.insert(
        digest(harness::read_case_text(file).json));
  };
  for (const fs::path& file : lane.saved_inputs) {
    try {
      if (ops.contains(file.parent_path().filename())) doubt(file, "");
    } catch (const support::FileError&) {
      continue;  // Another run has removed it.
    }
  }
  try {
    for (const fs::path& file : corpus_share(shift, lane)) {
      const std::optional<harness::Case> call = try_reading(file, shift);
      if (!call || !ops.contains(main_op(*call))) continue;
      doubt(file, "");
      if (lane.gpus() == 0) continue;
      for (const std::string_view tool : kSanitizerTools) doubt(file, std::string(tool));
    }
  } catch (const std::exception& error) {
    shift.add_gap({"Noting which cases have passed", error.what(), true});
  }
}

}  // namespace kvassay::cli
