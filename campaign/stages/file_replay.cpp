#include "campaign/stages/file_replay.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>

#include "campaign/cases/case_storage.h"
#include "campaign/workers/case_runner.h"
#include "campaign/workers/reference_skips.h"
#include "fuzz/skip_counts.h"
#include "harness/files/stored_case.h"
#include "harness/plugins/promised.h"
#include "support/text.h"

namespace kvassay::campaign {
namespace {

namespace fs = std::filesystem;
using Outcome = harness::Verdict::Status;

// A worker that dies while it tries every kernel variant cannot say which one it was in. This finds
// that variant and forces it on the case, as otherwise no rerun would fail.
void force_fatal_variant(Failure& failure, CaseRunner& runner, support::Seconds timeout) {
  const support::Seconds patience = failure.fault.kind == harness::Fault::Kind::kHang
                                        ? std::min(timeout, support::Seconds(2))
                                        : timeout;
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

class FileReplay {
 public:
  FileReplay(StageContext& context, BackendUnderTest& tested, Stage& stage, FileSource source,
             RunPlan plan)
      : context_(context),
        tested_(tested),
        stage_(stage),
        source_(source),
        plan_(std::move(plan)),
        ledger_name_(ledger_name(tested.name, plan_.sanitizer)),
        users_files_(users_files(context.options)) {}

  Files run(std::span<const OpenedBackend> workers, std::span<const fs::path> files,
            support::Deadline last_start) {
    std::vector<Item> items(files.begin(), files.end());
    std::atomic<double> held_back = context_.seconds_for_findings();
    std::vector<CaseSource> sources;
    sources.reserve(items.size());
    for (Item& item : items) {
      sources.emplace_back([&] {
        if (last_start.has_passed() || context_.end.seconds_left() <= held_back)
          throw support::OutOfTime();
        item.start = support::Clock::now();
        harness::CaseText text = harness::read_case_text(item.file);
        item.digest = digest(text.json);
        return text;
      });
    }
    std::exception_ptr breakdown;
    try {
      run_in_parallel(workers, plan_, sources, [&](size_t index, CaseResult result) {
        record_result(items[index], std::move(result));
        held_back = context_.seconds_for_findings();
      });
    } catch (const support::CannotRun&) {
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
    std::optional<support::Clock::time_point> start;
    bool has_result = false;
  };

  Files unfinished(const std::vector<Item>& items) {
    Files files;
    for (const Item& item : items) {
      if (item.has_result) continue;
      files.push_back(item.file);
      const double seconds =
          item.start ? support::Seconds(support::Clock::now() - *item.start).count() : 0;
      if (seconds > 1 && plan_.sanitizer.empty() && !support::was_interrupted())
        context_.add_gap(Gap::of_possible_hang(title_of(item), seconds));
    }
    return files;
  }

  std::string title_of(const Item& item) const {
    return fmt::format("{} on {}", item.file.string(), tested_.name);
  }

  CaseLedger& tonight() { return context_.night.ledgers[ledger_name_]; }

  // Returns null if no earlier night has kept a ledger for this backend.
  const CaseLedger* earlier() const {
    const auto found = context_.history.ledgers.find(ledger_name_);
    return found != context_.history.ledgers.end() ? &found->second : nullptr;
  }

  bool was_saved_by_fuzzer(const Item& item) const {
    return source_ == FileSource::kSavedInputs && is_named_by_digest(item.file);
  }

  bool passed_before(const Item& item) const {
    return source_ != FileSource::kPending && earlier() != nullptr &&
           earlier()->has_passed(item.digest, was_saved_by_fuzzer(item));
  }

  void record_result(Item& item, CaseResult result) {
    item.has_result = true;
    tested_.replayed[plan_.sanitizer].insert(item.file);
    if (!result.reply.unreadable.empty()) return record_unreadable(item, result.reply.unreadable);
    const harness::Verdict& verdict = result.reply.verdict;
    std::optional<harness::Case> call = try_reading(item.file, context_);
    if (verdict.status == Outcome::kSkipped) return record_skip(item, call, verdict.fault.what);
    if (call) tested_.ops_replayed.insert(main_op(*call));
    if (verdict.status == Outcome::kFailed) {
      record_failure(item, std::move(call), std::move(result));
    } else {
      record_pass(item, call, result.reply);
    }
    if (source_ == FileSource::kPending) context_.settle(item.file);
  }

  void record_unreadable(const Item& item, const std::string& why) {
    // The fuzzer wrote this file, so it is the op that has changed. The user may change it back.
    const harness::Op* op = harness::find_op(item.file.parent_path().filename().string());
    if (was_saved_by_fuzzer(item) && op != nullptr && !op->declaration().empty() &&
        why.starts_with("args."))
      return skips_.add("its op's arguments have changed since the case was saved");
    // Another run may have removed a file from the state.
    std::error_code ignored;
    const bool is_gone = source_ != FileSource::kCorpus && !fs::exists(item.file, ignored);
    skips_.add(is_gone ? "another run has removed its file"
                       : "its file cannot be read, or it needs more than --max-memory");
    if (!is_gone) context_.add_gap({item.file, why, !was_saved_by_fuzzer(item)});
  }

  void record_skip(const Item& item, const std::optional<harness::Case>& call,
                   const std::string& why) {
    skips_.add(why);
    if (source_ != FileSource::kCorpus) return;
    const OpenedBackend& backend = tested_.backend();
    const bool is_owed = plan_.sanitizer.empty() && users_files_.contains(item.file) &&
                         (std::ranges::count(context_.options.corpus, item.file.string()) > 0 ||
                          !call || has_passed_reference_limit(why) ||
                          harness::is_promised(*call, backend.name, backend.supports));
    if (is_owed) {
      context_.add_gap({title_of(item), "--corpus asks for it, and it was skipped: " + why, true});
    } else if (passed_before(item)) {
      tonight().skipped.insert(item.digest);
      if (lost_cases_++ == 0) first_lost_case_ = fmt::format("{}: {}", item.file.string(), why);
    }
  }

  void note_lost_cases() {
    if (lost_cases_ == 0) return;
    context_.add_gap(context_.night.loss_of(
        skipped_cases_part(ledger_name_),
        fmt::format("the corpus has {} that passed on an earlier night and got skipped tonight, "
                    "such as {}",
                    support::counted(lost_cases_, "case"), first_lost_case_)));
  }

  void record_pass(const Item& item, const std::optional<harness::Case>& call,
                   const fuzz::Reply& reply) {
    ++stage_.passed;
    // The ledger lists a saved input only while it fails.
    const bool is_implied =
        was_saved_by_fuzzer(item) && (earlier() == nullptr || passed_before(item));
    if (source_ != FileSource::kPending && !is_implied) tonight().passed.insert(item.digest);
    tested_.note_reached(reply.features);
    const std::string& rule = reply.verdict.rule;
    for (auto& [op, tally] : context_.night.ops) {
      if (tally.rules_not_fired.erase(rule) > 0) tally.rules_fired.insert(rule);
    }
    if (source_ != FileSource::kSavedInputs || !call) return;
    const harness::Op* op = harness::find_op(item.file.parent_path().filename().string());
    tested_.pools.at(op).add_saved(item.file, call->note, reply);
  }

  void record_failure(const Item& item, std::optional<harness::Case> call, CaseResult result) {
    ++stage_.failed;
    // A worker that survives sends back the case, with the conditions under which it failed.
    const bool has_died = result.reply.text.empty();
    if (!has_died) call = harness::read_case(result.reply.text, plan_.job.max_memory);
    if (!call) {
      return context_.add_gap(
          {title_of(item), "it failed, and its file could not be read again", true});
    }
    Failure failure = failure_of(*std::move(call), std::move(result));
    if (has_died && plan_.job.every_variant && plan_.sanitizer.empty() &&
        !tested_.backend().is_plugin() && failure.call->calls.empty())
      find_variant(failure);
    if (source_ == FileSource::kCorpus) failure.origin = item.file;
    failure.passed_before = passed_before(item) && !tested_.has_returned(failure);
    if (source_ != FileSource::kPending) tonight().failing.insert(item.digest);
    context_.add_failure(tested_, std::move(failure), plan_.sanitizer);
  }

  void find_variant(Failure& failure) {
    CaseRunner runner(tested_.backend(), {.max_memory = plan_.job.max_memory}, plan_.deadline);
    try {
      force_fatal_variant(failure, runner, plan_.timeout);
    } catch (const support::OutOfTime&) {
      context_.say("there was no time to find the kernel variant that fails");
    } catch (const support::CannotRun& error) {
      context_.add_gap({"the search for a failing kernel variant", error.what(), true});
    }
  }

  StageContext& context_;
  BackendUnderTest& tested_;
  Stage& stage_;
  FileSource source_;
  RunPlan plan_;
  std::string ledger_name_;
  std::set<fs::path> users_files_;
  fuzz::SkipCounts skips_;
  int64_t lost_cases_ = 0;
  std::string first_lost_case_;
};

}  // namespace

Files replay_files(StageContext& context, BackendUnderTest& tested, Stage& stage,
                   const FileBatch& batch) {
  return FileReplay(context, tested, stage, batch.source, batch.plan)
      .run(batch.workers, batch.files, batch.last_start);
}

}  // namespace kvassay::campaign
