#include "cli/fuzz.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <list>
#include <random>
#include <thread>

#include "campaign/findings/finding_files.h"
#include "campaign/findings/replay_command.h"
#include "campaign/findings/reproducer.h"
#include "campaign/findings/triage.h"
#include "campaign/fuzzing/fuzz_summary.h"
#include "campaign/fuzzing/supervised_fuzzer.h"
#include "cli/listings.h"
#include "cli/require_gpu.h"
#include "core/message.h"
#include "harness/files/case_file.h"
#include "support/folder_lock.h"
#include "support/progress.h"
#include "support/scratch_folder.h"
#include "support/text.h"
#include "support/threads.h"

namespace kvassay::cli {
namespace {

namespace fs = std::filesystem;

// How far --until-tested may go past --time.
constexpr double kMostTimesLonger = 10;
constexpr double kMostSecondsMore = 60;
constexpr int kMostAnnouncements = 100;  // Of new symptoms, while the fuzzing goes on.

// Keeps other runs out of the folder for as long as the lock lives.
FolderLock claim_output(const fs::path& folder) {
  std::error_code error;
  const auto require_success = [&] {
    if (!error) return;
    throw CannotRun(
        fmt::format("--out {}: cannot write there: {}", folder.string(), error.message()));
  };
  fs::create_directories(folder / "findings", error);
  for (const fs::path& each : {folder, folder / "findings"}) {
    if (!error && access(each.c_str(), W_OK) != 0) error.assign(errno, std::generic_category());
  }
  require_success();
  FolderLock lock(folder, Seconds(0));
  // If this run is refused or dies, an earlier one's summary must not pass for its own.
  fs::remove(folder / "summary.json", error);
  require_success();
  return lock;
}

class Campaign {
 public:
  Campaign(const FuzzOptions& options, const Backend& backend)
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
    for (int left = job_count(backend, options.jobs); left > 0; --left) {
      job.seed = static_cast<uint32_t>(seeds.bits());
      slots_.emplace_back(backend, generator_, job, Seconds(options.timeout));
    }
  }

  void run() {
    print(fmt::format(
              "Fuzzing {} on {} for {:g} s, with {} and seed {}\n",
              ops_.size() == 1 ? std::string(ops_[0]->name()) : counted(std::ssize(ops_), "op"),
              backend_.name, options_.time, counted(std::ssize(slots_), "job"), seed_),
          stderr);
    // A GPU or a framework may take seconds to wake.
    for (; !was_interrupted() && std::ranges::none_of(slots_, &FuzzSlot::has_begun); tend_slots())
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    start_ = Clock::now();
    double next_balancing = 0;
    while (!std::ranges::all_of(slots_, &FuzzSlot::has_stopped)) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      if (is_over()) std::ranges::for_each(slots_, &FuzzSlot::ask_to_stop);
      if (was_interrupted()) std::ranges::for_each(slots_, &FuzzSlot::stop_compiling);
      tend_slots();
      if (elapsed() >= std::max(options_.time / 2, next_balancing)) {
        favour_untested_ops();
        next_balancing = elapsed() + 0.1;
      }
      if (!progress_.is_due(elapsed())) continue;
      const bool is_compiling = std::ranges::any_of(slots_, &FuzzSlot::is_in_long_first_call);
      progress_.show(elapsed(),
                     summary().progress_line(triage_.count()) +
                         (is_compiling ? "; a first call is taken to be compiling" : ""));
    }
    progress_.clear();
    stop_ = Clock::now();
  }

  // Saves the findings as they now stand.
  void save_findings() {
    findings_ = triage_.findings();
    files_.save_all(findings_);
  }

  // In case the run ends before it has checked them.
  void doubt_replay_commands() {
    for (Finding& finding : findings_) finding.caveats.emplace_back(kReplayNotRun);
  }

  void examine_failures() {
    CaseRunner runner(backend_, {.max_memory = harness::kDefaultMaxMemory});
    triage_.examine(runner, {options_.shrink_time, options_.timeout},
                    [](std::string_view news) { print(fmt::format("{}\n", news), stderr); });
  }

  // Gives each finding its script, and runs that and its replay command.
  void check_findings() {
    std::atomic<size_t> next = 0;
    on_threads(slots_.size(), [&](size_t /*slot*/) {
      CaseRunner runner(backend_, {.max_memory = harness::kDefaultMaxMemory});
      for (size_t i = next++; i < findings_.size(); i = next++) check(findings_[i], runner);
    });
  }

  FuzzSummary summary() const {
    std::vector<const fuzz::FuzzState*> states;
    for (const FuzzSlot& slot : slots_) states.push_back(&slot.state());
    FuzzSummary result(backend_, ops_, states, findings_);
    result.seed = seed_;
    result.seconds = elapsed();
    result.interrupted = was_cut_short_;
    return result;
  }

 private:
  double elapsed() const { return Seconds(stop_.value_or(Clock::now()) - start_).count(); }

  bool is_over() {
    was_cut_short_ |= was_interrupted();
    if (was_cut_short_ || (options_.stops_at_first && triage_.count() > 0)) return true;
    if (elapsed() < options_.time) return false;
    const double longest = kMostTimesLonger * options_.time + kMostSecondsMore;
    return !options_.goes_on_until_tested || elapsed() >= longest || triage_.count() > 0 ||
           !summary().needs_more_time();
  }

  // In the second half of the run, ops that have had too few valid calls get all of the time.
  void favour_untested_ops() {
    const FuzzSummary now = summary();
    const bool is_any_behind = now.needs_more_time();
    for (const harness::Op* op : ops_) {
      const bool waits = is_any_behind && !now.needs_more_time(op->name());
      for (FuzzSlot& slot : slots_) slot.set_waiting(op->name(), waits);
    }
  }

  // Other threads do the same with other findings.
  void check(Finding& finding, CaseRunner& runner) const {
    const Reproducer reproducer =
        make_reproducer(*finding.call, finding.fault, runner, Seconds(options_.timeout));
    runner.stop();  // The command may need the GPU's memory.
    if (!reproducer.script.empty()) FindingFiles::save_script(finding, reproducer.script);
    const Deadline deadline = Deadline().within(kStartUpTime.count() + 2 * options_.timeout);
    for (const std::string& caveat :
         {check_replay_command(finding.replay_command, deadline), reproducer.caveat}) {
      if (!caveat.empty()) finding.caveats.push_back(caveat);
    }
    FindingFiles::save_log(finding);
  }

  void tend_slots() {
    for (FuzzSlot& slot : slots_) {
      FuzzSlot::News news = slot.tend();
      if (news.death) {
        rests_.add(*news.death);
        for (FuzzSlot& each : slots_) each.observe(rests_);
      }
      for (Failure& failure : news.failures) {
        const Failure* first = triage_.add(std::move(failure));
        if (first == nullptr || ++announced_ > kMostAnnouncements) continue;
        progress_.clear();
        print(fmt::format("Found in {}: {}. Saved as {}\n", first->op, first->fault.what,
                          files_.save_for_now(*first).string()),
              stderr);
      }
    }
  }

  const FuzzOptions& options_;
  const Backend& backend_;
  std::vector<const harness::Op*> ops_;
  harness::CaseGenerator generator_;
  uint64_t seed_;
  ScratchFolder scratch_;  // For libFuzzer's inputs, which mean nothing to another build.
  FindingFiles files_;
  Triage triage_;
  std::vector<Finding> findings_;  // As they were last saved.
  int announced_ = 0;
  bool was_cut_short_ = false;
  std::list<FuzzSlot> slots_;
  Rests rests_;
  Progress progress_;
  Clock::time_point start_ = Clock::now();
  std::optional<Clock::time_point> stop_;
};

}  // namespace

ExitStatus run_fuzz(const FuzzOptions& options) {
  const FolderLock lock = claim_output(options.out);
  const Backend backend = open_backend(options.backend);
  if (options.requires_gpu) require_gpu(backend);
  catch_interrupts();
  Campaign campaign(options, backend);

  // What was done before the backend gave out is still worth its summary.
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
    FuzzSummary summary = campaign.summary();
    summary.breakdown = breakdown;
    save(file, summary.to_json());
    return summary;
  };
  attempt([&] { campaign.run(); });
  attempt([&] {
    // In case the examination is cut short.
    campaign.save_findings();
    campaign.doubt_replay_commands();
    save_summary();
  });
  if (breakdown.empty()) attempt([&] { campaign.examine_failures(); });
  attempt([&] {
    campaign.save_findings();
    campaign.check_findings();
  });

  const FuzzSummary summary = save_summary();
  print(fmt::format("\n{}\nThese figures are also in {}\n", summary.to_text(), file.string()));
  if (!breakdown.empty())
    print(fmt::format("kvassay: the run ended early: {}\n", breakdown), stderr);
  return summary.verdict().status;
}

}  // namespace kvassay::cli
