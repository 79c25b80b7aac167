// Fuzzes in turns: a fresh worker, on one op, from that op's kept inputs. An op whose last turn
// reached something new gets four times the turns of one that has dried up, and an op that does not
// yet count as tested gets more still.
#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <thread>

#include "campaign/fuzzing/fuzz_summary.h"
#include "campaign/fuzzing/supervised_fuzzer.h"
#include "campaign/stages/stage_context.h"
#include "fuzz/skip_counts.h"
#include "support/progress.h"
#include "support/scratch_folder.h"
#include "support/text.h"

namespace kvassay::cli {
namespace {

namespace fs = std::filesystem;

constexpr double kMostEagerness = 4;
constexpr double kUrgencyOfAnUntestedOp = 16;
constexpr double kTurnsAnOp = 6;
constexpr double kLongestTurn = 120;

// An op's claim on a lane's time.
struct Claim {
  const harness::Op* op;
  harness::CaseGenerator generator;

  double eagerness = kMostEagerness;  // Halves with each turn that gains nothing.
  double served = 0;                  // Its turns, each divided by its weight at the time.
  Rests rests = {};
  OpEffort effort = {};
};

struct Turn {
  Turn(Claim& whose, const Backend& backend, fuzz::Job job, const Shift& shift)
      : claim(whose),
        folder(shift.scratch),
        slot(backend, claim.generator, in_folder(std::move(job)), Seconds(shift.options.timeout)) {}

  fuzz::Job in_folder(fuzz::Job job) const {
    job.scratch = folder.path();
    return job;
  }

  Claim& claim;
  ScratchFolder folder;
  FuzzSlot slot;
  std::optional<Clock::time_point> start;  // A GPU or a framework may take seconds to wake.
  int64_t gains = 0;
};

class LaneFuzzer {
 public:
  LaneFuzzer(Shift& shift, Lane& lane, double seconds)
      : shift_(shift),
        lane_(lane),
        stage_{"fuzzing", lane.name},
        seeds_(shift.seed, harness::Scale::kTiny) {
    const Backend& backend = lane.backend();
    for (const harness::Op* op : lane.ops)
      claims_.push_back(
          {op, {{&op, 1}, harness::FuzzProfile::of(backend.runs_on, backend.supports)}});
    for (const Backend& worker : lane.workers) seats_.emplace_back(&worker);
    const double share = seconds * static_cast<double>(seats_.size()) / claims_.size();
    const double shortest = backend.runs_on == "emulator" ? 1 : 5;
    turn_length_ =
        Seconds(std::min(std::clamp(share / kTurnsAnOp, shortest, kLongestTurn), share / 2));
  }

  // Gives false once no worker is left.
  bool tend(bool is_over) {
    for (Seat& seat : seats_) {
      try {
        if (!seat.turn && !is_over) start_turn(seat);
        if (seat.turn) tend_turn(seat, is_over);
      } catch (const CannotRun& error) {
        shift_.add_gap({fmt::format("fuzzing on {} ({})", lane_.name, seat.backend->device),
                        error.what(), true});
        if (seat.turn) end_turn(seat);
        seat.backend = nullptr;
      }
    }
    std::erase_if(seats_, [&](const Seat& seat) {
      return seat.backend == nullptr || (is_over && !seat.turn);
    });
    return !seats_.empty();
  }

  void finish(double seconds) {
    for (Seat& seat : seats_) {
      if (!seat.turn) continue;
      const Seconds spent = seat.turn->slot.time_in_case();
      const double suspicious = std::min(std::max(seconds / 4, 1.0), shift_.options.timeout / 2);
      if (spent.count() > suspicious) {
        shift_.add_gap(Gap::of_possible_hang(
            fmt::format("a case of {} on {}", seat.turn->claim.op->name(), lane_.name),
            spent.count()));
      }
      end_turn(seat);
    }
    for (const Claim& claim : claims_) {
      const std::optional<std::string> why = why_untested(claim.effort);
      if (!why) continue;
      const bool lacked_time = claim.effort.plain_calls_skipped <= claim.effort.plain_calls_run;
      shift_.add_gap({fmt::format("fuzzing of {} on {}", claim.op->name(), lane_.name),
                      *why + (lacked_time && !was_interrupted() ? ". Raise --time." : ""), true});
    }
    stage_.seconds = seconds;
    for (const auto& [reason, count] : skips_.by_reason()) stage_.skip(reason, count);
    if (stage_.passed + stage_.failed + stage_.skipped > 0) shift_.night.stages.push_back(stage_);
  }

  int64_t cases() const {
    int64_t count = stage_.passed + stage_.failed;
    for (const Seat& seat : seats_) count += seat.turn ? summary_of(*seat.turn).total.cases() : 0;
    return count;
  }

 private:
  struct Seat {
    const Backend* backend;
    std::unique_ptr<Turn> turn = {};
  };

  void start_turn(Seat& seat) {
    Claim& claim = *std::ranges::min_element(claims_, {}, [](const Claim& each) {
      const double urgency = why_untested(each.effort) ? kUrgencyOfAnUntestedOp : 1;
      return std::pair(each.served / urgency, -each.op->fuzz_weight());
    });
    claim.served += 1 / (claim.eagerness * claim.op->fuzz_weight());
    const InputPool& pool = lane_.pools.at(claim.op);
    seat.turn = std::make_unique<Turn>(claim, *seat.backend,
                                       fuzz::Job{.is_fuzzing = true,
                                                 .reports_features = true,
                                                 .ops = {std::string(claim.op->name())},
                                                 .seed = static_cast<uint32_t>(seeds_.bits()),
                                                 .best_classes = pool.best_classes()},
                                       shift_);
    seat.turn->slot.observe(claim.rests);
    const fs::path corpus = seat.turn->folder.path() + "/corpus";
    std::error_code error;
    if (!fs::create_directory(corpus, error))
      throw CannotRun(corpus.string() + ": " + error.message());
    for (const std::string& seed : pool.seeds()) std::ofstream(corpus / digest(seed)) << seed;
  }

  void tend_turn(Seat& seat, bool is_over) {
    Turn& turn = *seat.turn;
    if (!turn.start && turn.slot.has_begun()) turn.start = Clock::now();
    if (is_over || (turn.start && Clock::now() - *turn.start > turn_length_))
      turn.slot.ask_to_stop();
    FuzzSlot::News news = turn.slot.tend();
    if (news.death) {
      turn.claim.rests.add(*news.death);
      turn.slot.observe(turn.claim.rests);
    }
    for (const fuzz::Reply& input : news.inputs) {
      lane_.note_reached(input.features);
      turn.gains += lane_.pools.at(turn.claim.op).add_found(input);
    }
    for (Failure& failure : news.failures) {
      ++stage_.failed;
      shift_.add_failure(lane_, std::move(failure));
    }
    if (turn.slot.has_stopped()) end_turn(seat);
  }

  void end_turn(Seat& seat) {
    const std::unique_ptr<Turn> turn = std::move(seat.turn);
    Claim& claim = turn->claim;
    claim.eagerness = turn->gains > 0 ? kMostEagerness : std::max(claim.eagerness / 2, 1.0);
    tally(*turn);
    try {
      lane_.pools.at(claim.op).save(claim.generator);
    } catch (const CannotRun& error) {
      if (!std::exchange(has_failed_to_save_, true))
        shift_.add_gap({"Saving the fuzzer's inputs", error.what(), true});
    }
  }

  FuzzSummary summary_of(const Turn& turn) const {
    const fuzz::FuzzState* state = &turn.slot.state();
    return {lane_.backend(), {&turn.claim.op, 1}, {&state, 1}, {}};
  }

  void tally(const Turn& turn) {
    const FuzzSummary summary = summary_of(turn);
    const Tally& counts = summary.by_op.front().second;
    stage_.passed += counts.cases();
    for (const auto& [reason, count] : counts.skips) skips_.add(reason, count);
    OpEffort& effort = turn.claim.effort;
    effort.valid_calls += counts.effort.valid_calls;
    effort.plain_calls_run += counts.effort.plain_calls_run;
    effort.plain_calls_skipped += counts.effort.plain_calls_skipped;

    OpTally& total = shift_.night.ops[std::string(turn.claim.op->name())];
    total.valid += counts.valid;
    total.bad_data += counts.bad_data;
    total.refused += counts.refused;
    total.gains += turn.gains;
    if (turn.start) total.seconds += Seconds(Clock::now() - *turn.start).count();
    for (const auto& [variant, launches] : counts.launches)
      total.launches[std::string(variant)] += launches;
    std::erase_if(total.rules_not_fired, [&](const std::string& rule) {
      return turn.slot.state().refusals.at(fuzz::rule_index(rule)) > 0 &&
             total.rules_fired.insert(rule).second;
    });
  }

  Shift& shift_;
  Lane& lane_;
  Stage stage_;
  fuzz::SkipCounts skips_;
  harness::Draw seeds_;
  std::list<Claim> claims_;
  std::list<Seat> seats_;
  Seconds turn_length_;
  bool has_failed_to_save_ = false;
};

}  // namespace

void fuzz_in_turns(Shift& shift) {
  const Clock::time_point start = Clock::now();
  const auto elapsed = [&] { return Seconds(Clock::now() - start).count(); };
  const auto seconds_left = [&] { return shift.end.seconds_left() - shift.seconds_for_findings(); };
  std::list<LaneFuzzer> fuzzers;
  for (Lane& lane : shift.lanes) fuzzers.emplace_back(shift, lane, std::max(seconds_left(), 0.0));
  shift.say("fuzzing");

  // A worker that is in a long case when the time is up gets a little more, in case it hangs.
  const double grace = std::min(0.05 * shift.options.time, shift.options.timeout + 1);
  std::optional<double> over_at;
  Progress progress;
  for (bool is_busy = true;
       is_busy && (!over_at || elapsed() < *over_at + (was_interrupted() ? 0.3 : grace));) {
    if (!over_at && seconds_left() <= 0) over_at = elapsed();
    is_busy = false;
    for (LaneFuzzer& fuzzer : fuzzers) is_busy |= fuzzer.tend(over_at.has_value());
    if (!shift.options.is_quiet && progress.is_due(elapsed())) {
      int64_t cases = 0;
      for (const LaneFuzzer& fuzzer : fuzzers) cases += fuzzer.cases();
      progress.show(elapsed(),
                    fmt::format("{:6.0f} s left: {}, {}", shift.end.seconds_left(),
                                counted(cases, "case"), counted(shift.finding_count(), "finding")));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  progress.clear();
  for (LaneFuzzer& fuzzer : fuzzers) fuzzer.finish(elapsed());
  for (const Lane& lane : shift.lanes) {
    for (const auto& [op, tally] : shift.night.ops) {
      for (const std::string_view variant :
           hopper_kernels_not_run(lane.name, op, {tally.launches.begin(), tally.launches.end()}))
        shift.add_gap({fmt::format("the {} kernel of {}", variant, op), "it needs a Hopper GPU"});
    }
  }
}

}  // namespace kvassay::cli
