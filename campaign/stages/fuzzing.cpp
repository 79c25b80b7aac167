// The fuzzing stage. It works in turns, each of which starts a fresh worker on one op, from the
// saved inputs of that op. An op whose last turn reached new coverage gets four times as many turns
// as one that has stopped gaining, and an op that does not yet count as tested gets more still.
#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <thread>

#include "campaign/cases/case_storage.h"
#include "campaign/fuzzing/fuzz_summary.h"
#include "campaign/fuzzing/supervised_fuzzer.h"
#include "campaign/stages/stage_context.h"
#include "campaign/stages/stages.h"
#include "fuzz/skip_counts.h"
#include "support/progress.h"
#include "support/scratch_folder.h"
#include "support/text.h"

namespace kvassay::campaign {
namespace {

namespace fs = std::filesystem;

constexpr double kMostEagerness = 4;
constexpr double kUrgencyOfAnUntestedOp = 16;
constexpr double kTurnsAnOp = 6;
constexpr double kLongestTurn = 120;

// Decides how much of a backend's fuzzing time one op gets.
struct OpShare {
  const harness::Op* op;
  harness::CaseGenerator generator;

  double eagerness = kMostEagerness;  // Halves with each turn that gains nothing.
  double served = 0;  // The turns so far, each divided by the op's weight at the time.
  Backoff backoff = {};
  OpEffort effort = {};
};

struct Turn {
  Turn(OpShare& whose, const OpenedBackend& backend, fuzz::Job job, const StageContext& context)
      : op_share(whose),
        folder(context.scratch),
        fuzzer(backend, op_share.generator, in_folder(std::move(job)),
               support::Seconds(context.options.timeout)) {}

  fuzz::Job in_folder(fuzz::Job job) const {
    job.scratch = folder.path();
    return job;
  }

  OpShare& op_share;
  support::ScratchFolder folder;
  SupervisedFuzzer fuzzer;
  // When the first case began. A GPU or a framework may take seconds to start.
  std::optional<support::Clock::time_point> start;
  int64_t gains = 0;
};

class TurnScheduler {
 public:
  TurnScheduler(StageContext& context, BackendUnderTest& tested, double seconds)
      : context_(context),
        tested_(tested),
        stage_{"fuzzing", tested.name},
        seeds_(context.seed, harness::Scale::kTiny) {
    const OpenedBackend& backend = tested.backend();
    for (const harness::Op* op : tested.ops)
      op_shares_.push_back(
          {op, {{&op, 1}, harness::FuzzProfile::of(backend.runs_on, backend.supports)}});
    for (const OpenedBackend& each : tested.workers) {
      const int count =
          tested.gpus() > 0 ? fuzzers_on_gpu(each, tested.gpus(), context.options.jobs) : 1;
      for (int index = 0; index < count; ++index)
        workers_.push_back({.backend = &each, .makes_large_calls = index == 0});
    }
    const double share = seconds * static_cast<double>(workers_.size()) / op_shares_.size();
    const double shortest = backend.abilities().is_emulated ? 1 : 5;
    turn_length_ = support::Seconds(
        std::min(std::clamp(share / kTurnsAnOp, shortest, kLongestTurn), share / 2));
  }

  // Returns false once no worker is left.
  bool poll(bool is_over) {
    for (Worker& worker : workers_) {
      try {
        if (!worker.turn && !is_over) start_turn(worker);
        if (worker.turn) poll_turn(worker, is_over);
      } catch (const support::CannotRun& error) {
        context_.add_gap({fmt::format("fuzzing on {} ({})", tested_.name, worker.backend->device),
                          error.what(), true});
        if (worker.turn) end_turn(worker);
        worker.backend = nullptr;
      }
    }
    std::erase_if(workers_, [&](const Worker& worker) {
      return worker.backend == nullptr || (is_over && !worker.turn);
    });
    return !workers_.empty();
  }

  void finish(double seconds) {
    for (Worker& worker : workers_) {
      if (!worker.turn) continue;
      const support::Seconds spent = worker.turn->fuzzer.time_in_case();
      const double suspicious = std::min(std::max(seconds / 4, 1.0), context_.options.timeout / 2);
      if (spent.count() > suspicious) {
        context_.add_gap(Gap::of_possible_hang(
            fmt::format("a case of {} on {}", worker.turn->op_share.op->name(), tested_.name),
            spent.count()));
      }
      end_turn(worker);
    }
    for (const OpShare& op_share : op_shares_) {
      const std::optional<std::string> why = why_untested(op_share.effort);
      if (!why) continue;
      const bool lacked_time =
          op_share.effort.calls_without_a_package == 0 &&
          op_share.effort.plain_calls_skipped <= op_share.effort.plain_calls_run;
      context_.add_gap(
          {fmt::format("fuzzing of {} on {}", op_share.op->name(), tested_.name),
           *why + (lacked_time && !support::was_interrupted() ? ". Raise --time." : ""), true});
    }
    stage_.seconds = seconds;
    for (const auto& [reason, count] : skips_.by_reason()) stage_.skip(reason, count);
    if (stage_.passed + stage_.failed + stage_.skipped > 0) context_.night.stages.push_back(stage_);
  }

  int64_t cases() const {
    int64_t count = stage_.passed + stage_.failed;
    for (const Worker& worker : workers_)
      count += worker.turn ? summary_of(*worker.turn).total.cases() : 0;
    return count;
  }

 private:
  struct Worker {
    const OpenedBackend* backend;
    bool makes_large_calls;
    std::unique_ptr<Turn> turn = {};
  };

  void start_turn(Worker& worker) {
    OpShare& op_share = *std::ranges::min_element(op_shares_, {}, [](const OpShare& each) {
      const double urgency = why_untested(each.effort) && each.effort.calls_without_a_package == 0
                                 ? kUrgencyOfAnUntestedOp
                                 : 1;
      return std::pair(each.served / urgency, -each.op->fuzz_weight());
    });
    op_share.served += 1 / (op_share.eagerness * op_share.op->fuzz_weight());
    const InputPool& pool = tested_.pools.at(op_share.op);
    worker.turn = std::make_unique<Turn>(op_share, *worker.backend,
                                         fuzz::Job{.is_fuzzing = true,
                                                   .reports_features = true,
                                                   .ops = {std::string(op_share.op->name())},
                                                   .makes_large_calls = worker.makes_large_calls,
                                                   .seed = static_cast<uint32_t>(seeds_.bits()),
                                                   .best_classes = pool.best_classes()},
                                         context_);
    worker.turn->fuzzer.apply(op_share.backoff);
    const fs::path corpus = worker.turn->folder.path() + "/corpus";
    std::error_code error;
    if (!fs::create_directory(corpus, error))
      throw support::CannotRun(corpus.string() + ": " + error.message());
    for (const std::string& seed : pool.seeds()) std::ofstream(corpus / digest(seed)) << seed;
  }

  void poll_turn(Worker& worker, bool is_over) {
    Turn& turn = *worker.turn;
    if (!turn.start && turn.fuzzer.has_begun()) turn.start = support::Clock::now();
    if (is_over || (turn.start && support::Clock::now() - *turn.start > turn_length_))
      turn.fuzzer.ask_to_stop();
    SupervisedFuzzer::News news = turn.fuzzer.poll();
    if (news.death) {
      turn.op_share.backoff.add(*news.death);
      turn.fuzzer.apply(turn.op_share.backoff);
    }
    for (const fuzz::Reply& input : news.inputs) {
      tested_.note_reached(input.features);
      turn.gains += tested_.pools.at(turn.op_share.op).add_found(input);
    }
    for (Failure& failure : news.failures) {
      ++stage_.failed;
      context_.add_failure(tested_, std::move(failure));
    }
    if (turn.fuzzer.has_stopped()) end_turn(worker);
  }

  void end_turn(Worker& worker) {
    const std::unique_ptr<Turn> turn = std::move(worker.turn);
    OpShare& op_share = turn->op_share;
    op_share.eagerness = turn->gains > 0 ? kMostEagerness : std::max(op_share.eagerness / 2, 1.0);
    tally(*turn);
    try {
      tested_.pools.at(op_share.op).save(op_share.generator);
    } catch (const support::CannotRun& error) {
      if (!std::exchange(has_failed_to_save_, true))
        context_.add_gap({"Saving the fuzzer's inputs", error.what(), true});
    }
  }

  FuzzSummary summary_of(const Turn& turn) const {
    const fuzz::FuzzState* state = &turn.fuzzer.state();
    return {tested_.backend(), {&turn.op_share.op, 1}, {&state, 1}, {}};
  }

  void tally(const Turn& turn) {
    const FuzzSummary summary = summary_of(turn);
    const Tally& counts = summary.by_op.front().second;
    stage_.passed += counts.cases();
    for (const auto& [reason, count] : counts.skips) skips_.add(reason, count);
    OpEffort& effort = turn.op_share.effort;
    effort.valid_calls += counts.effort.valid_calls;
    effort.plain_calls_run += counts.effort.plain_calls_run;
    effort.plain_calls_skipped += counts.effort.plain_calls_skipped;
    effort.calls_without_a_package += counts.effort.calls_without_a_package;

    OpTally& total = context_.night.ops[std::string(turn.op_share.op->name())];
    total.valid += counts.valid;
    total.bad_data += counts.bad_data;
    total.refused += counts.refused;
    total.gains += turn.gains;
    if (turn.start) total.seconds += support::Seconds(support::Clock::now() - *turn.start).count();
    for (const auto& [variant, launches] : counts.launches)
      total.launches[std::string(variant)] += launches;
    std::erase_if(total.rules_not_fired, [&](const std::string& rule) {
      return turn.fuzzer.state().refusals.at(fuzz::rule_index(rule)) > 0 &&
             total.rules_fired.insert(rule).second;
    });
  }

  StageContext& context_;
  BackendUnderTest& tested_;
  Stage stage_;
  fuzz::SkipCounts skips_;
  harness::Draw seeds_;
  std::list<OpShare> op_shares_;
  std::list<Worker> workers_;
  support::Seconds turn_length_;
  bool has_failed_to_save_ = false;
};

}  // namespace

void fuzz_in_turns(StageContext& context) {
  const support::Clock::time_point start = support::Clock::now();
  const auto elapsed = [&] { return support::Seconds(support::Clock::now() - start).count(); };
  const auto seconds_left = [&] {
    return context.end.seconds_left() - context.seconds_for_findings();
  };
  std::list<TurnScheduler> schedulers;
  for (BackendUnderTest& tested : context.backends)
    schedulers.emplace_back(context, tested, std::max(seconds_left(), 0.0));
  context.say("fuzzing");

  // A worker that is in a long case when the time is up gets a little more, in case it hangs.
  const double grace = std::min(0.05 * context.options.time, context.options.timeout + 1);
  std::optional<double> over_at;
  support::Progress progress;
  for (bool is_busy = true;
       is_busy &&
       (!over_at || elapsed() < *over_at + (support::was_interrupted() ? 0.3 : grace));) {
    if (!over_at && seconds_left() <= 0) over_at = elapsed();
    is_busy = false;
    for (TurnScheduler& scheduler : schedulers) is_busy |= scheduler.poll(over_at.has_value());
    if (!context.options.is_quiet && progress.is_due(elapsed())) {
      int64_t cases = 0;
      for (const TurnScheduler& scheduler : schedulers) cases += scheduler.cases();
      progress.show(elapsed(), fmt::format("{:6.0f} s left: {}, {}", context.end.seconds_left(),
                                           support::counted(cases, "case"),
                                           support::counted(context.finding_count(), "finding")));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  progress.clear();
  for (TurnScheduler& scheduler : schedulers) scheduler.finish(elapsed());
  for (const BackendUnderTest& tested : context.backends) {
    for (const auto& [op, tally] : context.night.ops) {
      for (const std::string_view variant :
           hopper_kernels_not_run(tested.name, op, {tally.launches.begin(), tally.launches.end()}))
        context.add_gap({fmt::format("the {} kernel of {}", variant, op), "it needs a Hopper GPU"});
    }
  }
}

}  // namespace kvassay::campaign
