#include "campaign/fuzzing/fuzz_run.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <list>
#include <random>
#include <thread>

#include "campaign/findings/examiner.h"
#include "campaign/findings/finding_files.h"
#include "campaign/findings/replay_command.h"
#include "campaign/findings/reproducer.h"
#include "campaign/findings/triage.h"
#include "campaign/fuzzing/fuzz_summary.h"
#include "campaign/fuzzing/supervised_fuzzer.h"
#include "core/message.h"
#include "harness/files/case_file.h"
#include "support/files.h"
#include "support/folder_lock.h"
#include "support/progress.h"
#include "support/scratch_folder.h"
#include "support/text.h"
#include "support/threads.h"

namespace kvassay::campaign {
namespace {

namespace fs = std::filesystem;

// How far --until-tested may go past --time.
constexpr double kMostTimesLonger = 10;
constexpr double kMostSecondsMoreForAnOp = 60;
constexpr int kMostAnnouncements = 100;  // How many new symptoms are printed while fuzzing.

// Keeps other runs out of the folder for as long as the lock lives.
support::FolderLock claim_output(const fs::path& folder) {
  std::error_code error;
  const auto require_success = [&] {
    if (!error) return;
    throw support::CannotRun(
        fmt::format("--out {}: cannot write there: {}", folder.string(), error.message()));
  };
  fs::create_directories(folder / "findings", error);
  for (const fs::path& each : {folder, folder / "findings"}) {
    if (!error && access(each.c_str(), W_OK) != 0) error.assign(errno, std::generic_category());
  }
  require_success();
  support::FolderLock lock(folder, support::Seconds(0));
  // Remove an earlier run's summary, so that nobody takes it for this run's if this one is refused
  // or dies.
  fs::remove(folder / "summary.json", error);
  require_success();
  return lock;
}

class FuzzRun {
 public:
  FuzzRun(const FuzzOptions& options, const OpenedBackend& backend)
      : options_(options),
        backend_(backend),
        ops_(ops_to_test(options.ops, backend)),
        generator_(ops_, harness::FuzzProfile::of(backend.runs_on, backend.supports)),
        seed_(options.seed ? *options.seed : std::random_device()()),
        scratch_(options.out),
        files_(fs::path(options.out) / "findings",
               fmt::format("{} replay {}", options.command, backend.flags), options.timeout) {
    fs::create_directory(scratch_.path() + "/corpus");
    fuzz::Job job{.is_fuzzing = true, .scratch = scratch_.path()};
    for (const harness::Op* op : ops_) job.ops.emplace_back(op->name());
    harness::Draw seeds(seed_, harness::Scale::kTiny);
    const bool shares_gpu = backend.abilities().is_gpu && options.jobs == 0;
    const int count = shares_gpu ? fuzzers_on_gpu(backend) : job_count(backend, options.jobs);
    for (int index = 0; index < count; ++index) {
      job.makes_large_calls = !shares_gpu || index == 0;
      job.seed = static_cast<uint32_t>(seeds.bits());
      fuzzers_.emplace_back(backend, generator_, job, support::Seconds(options.timeout));
    }
  }

  void fuzz() {
    support::print(fmt::format("Fuzzing {} on {} for {:g} s, with {} and seed {}\n",
                               ops_.size() == 1 ? std::string(ops_[0]->name())
                                                : support::counted(std::ssize(ops_), "op"),
                               backend_.name, options_.time,
                               support::counted(std::ssize(fuzzers_), "job"), seed_),
                   stderr);
    // A GPU or a framework may take seconds to wake.
    for (; !support::was_interrupted() &&
           std::ranges::none_of(fuzzers_, &SupervisedFuzzer::has_begun);
         poll_fuzzers())
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    start_ = support::Clock::now();
    double next_balancing = 0;
    while (!std::ranges::all_of(fuzzers_, &SupervisedFuzzer::has_stopped)) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      if (is_over()) ask_to_stop();
      if (support::was_interrupted())
        std::ranges::for_each(fuzzers_, &SupervisedFuzzer::stop_compiling);
      poll_fuzzers();
      if (elapsed() >= std::max(options_.time / 2, next_balancing)) {
        favour_untested_ops();
        next_balancing = elapsed() + 0.1;
      }
      if (!progress_.is_due(elapsed())) continue;
      const bool is_compiling =
          std::ranges::any_of(fuzzers_, &SupervisedFuzzer::is_in_long_first_call);
      progress_.show(
          elapsed(),
          summary().progress_line(triage_.count()) +
              (is_compiling ? "; a kernel's first call is slow, probably because it is compiling"
                            : ""));
    }
    progress_.clear();
    stop_ = support::Clock::now();
  }

  // Saves the findings as they now stand.
  void save_findings() {
    findings_ = triage_.findings();
    files_.save_all(findings_);
  }

  // Marks the replay commands as not yet run, in case the run ends before it has checked them.
  void doubt_replay_commands() {
    for (Finding& finding : findings_) finding.caveats.emplace_back(kReplayNotRun);
  }

  void examine_failures() {
    CaseRunner runner(backend_, {.max_memory = harness::kDefaultMaxMemory});
    triage_.examine(runner, {options_.shrink_time, options_.timeout}, [](std::string_view news) {
      support::print(fmt::format("{}\n", news), stderr);
    });
  }

  // Gives each finding its script, and runs that and its replay command.
  void check_findings() {
    std::atomic<size_t> next = 0;
    support::on_threads(fuzzers_.size(), [&](size_t /*thread*/) {
      CaseRunner runner(backend_, {.max_memory = harness::kDefaultMaxMemory});
      for (size_t i = next++; i < findings_.size(); i = next++) check(findings_[i], runner);
    });
  }

  FuzzSummary summary() const {
    std::vector<const fuzz::FuzzState*> states;
    for (const SupervisedFuzzer& fuzzer : fuzzers_) states.push_back(&fuzzer.state());
    FuzzSummary result(backend_, ops_, states, findings_);
    if (stop_) result.add_lines(states);
    result.seed = seed_;
    result.seconds = elapsed();
    result.interrupted = was_cut_short_;
    result.went_on_until_tested = options_.goes_on_until_tested;
    return result;
  }

 private:
  double elapsed() const {
    return support::Seconds(stop_.value_or(support::Clock::now()) - start_).count();
  }

  bool is_over() {
    was_cut_short_ |= support::was_interrupted();
    if (was_cut_short_ || (options_.stops_at_first && triage_.count() > 0)) return true;
    if (elapsed() < options_.time) return false;
    const double longest = kMostTimesLonger * options_.time +
                           kMostSecondsMoreForAnOp * static_cast<double>(ops_.size());
    return !options_.goes_on_until_tested || elapsed() >= longest || !summary().needs_more_time();
  }

  void ask_to_stop() {
    std::ranges::for_each(fuzzers_, &SupervisedFuzzer::ask_to_stop);
    // A call that is still being judged may hold a fault, so a run that would pass waits for it.
    if (was_cut_short_ || triage_.count() > 0)
      std::ranges::for_each(fuzzers_, &SupervisedFuzzer::drop_large_call);
  }

  // In the second half of the run, ops that have had too few valid calls get all of the time.
  void favour_untested_ops() {
    const FuzzSummary now = summary();
    const bool is_any_behind = now.needs_more_time();
    for (const harness::Op* op : ops_) {
      const bool waits = is_any_behind && !now.needs_more_time(op->name());
      for (SupervisedFuzzer& fuzzer : fuzzers_) fuzzer.set_waiting(op->name(), waits);
    }
  }

  // Several threads call this at once, each with its own finding.
  void check(Finding& finding, CaseRunner& runner) const {
    const Reproducer reproducer =
        make_reproducer(*finding.call, finding.fault, runner, support::Seconds(options_.timeout));
    runner.stop();  // The command may need the GPU's memory.
    if (!reproducer.script.empty()) FindingFiles::save_script(finding, reproducer.script);
    const support::Deadline deadline =
        support::Deadline().within(kStartUpTime.count() + 2 * options_.timeout);
    for (const std::string& caveat :
         {check_replay_command(finding.replay_command, deadline), reproducer.caveat}) {
      if (!caveat.empty()) finding.caveats.push_back(caveat);
    }
    FindingFiles::save_log(finding);
  }

  void poll_fuzzers() {
    for (SupervisedFuzzer& fuzzer : fuzzers_) {
      SupervisedFuzzer::News news = fuzzer.poll();
      if (news.death) {
        backoff_.add(*news.death);
        for (SupervisedFuzzer& each : fuzzers_) each.apply(backoff_);
      }
      for (Failure& failure : news.failures) {
        const Failure* first = triage_.add(std::move(failure));
        if (first == nullptr || ++announced_ > kMostAnnouncements) continue;
        progress_.clear();
        support::print(fmt::format("Found in {}: {}. Saved as {}\n", first->op, first->fault.what,
                                   files_.save_for_now(*first).string()),
                       stderr);
      }
    }
  }

  const FuzzOptions& options_;
  const OpenedBackend& backend_;
  std::vector<const harness::Op*> ops_;
  harness::CaseGenerator generator_;
  uint64_t seed_;
  support::ScratchFolder scratch_;  // For libFuzzer's inputs, which mean nothing to another build.
  FindingFiles files_;
  Triage triage_;
  std::vector<Finding> findings_;  // As they were last saved.
  int announced_ = 0;
  bool was_cut_short_ = false;
  std::list<SupervisedFuzzer> fuzzers_;
  Backoff backoff_;
  support::Progress progress_;
  support::Clock::time_point start_ = support::Clock::now();
  std::optional<support::Clock::time_point> stop_;
};

}  // namespace

ExitStatus run_fuzz(const FuzzOptions& options) {
  const support::FolderLock lock = claim_output(options.out);
  const OpenedBackend backend = open_backend(options.backend);
  if (options.requires_gpu) require_gpu(backend);
  support::catch_interrupts();
  FuzzRun run(options, backend);

  // If the backend breaks down, the work done so far still gets its summary.
  std::string breakdown;
  const auto attempt = [&](const auto& step) {
    try {
      step();
    } catch (const std::exception& error) {
      if (breakdown.empty()) breakdown = error.what();
    }
  };
  const fs::path file = fs::path(options.out) / "summary.json";
  const auto save_summary = [&] {
    FuzzSummary summary = run.summary();
    summary.breakdown = breakdown;
    support::save(file, summary.to_json());
    return summary;
  };
  attempt([&] { run.fuzz(); });
  attempt([&] {
    // Save everything now, in case the examination is cut short.
    run.save_findings();
    run.doubt_replay_commands();
    save_summary();
  });
  if (breakdown.empty()) attempt([&] { run.examine_failures(); });
  attempt([&] {
    run.save_findings();
    run.check_findings();
  });

  const FuzzSummary summary = save_summary();
  support::print(
      fmt::format("\n{}\nThese figures are also in {}\n", summary.to_text(), file.string()));
  if (!breakdown.empty())
    support::print(fmt::format("kvassay: the run ended early: {}\n", breakdown), stderr);
  return summary.verdict().status;
}

}  // namespace kvassay::campaign
