#include "cli/fuzz.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <list>
#include <random>
#include <thread>

#include "cli/fuzz_slot.h"
#include "cli/fuzz_summary.h"
#include "cli/listings.h"
#include "cli/shrink.h"
#include "cli/text.h"

namespace kvassay::cli {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

std::atomic<std::time_t> interrupted_at = 0;

// The first signal ends the run with its summary, and a later one ends it at once. One that follows
// closely does not count: timeout(1) sends two.
void catch_interrupts() {
  const auto handle = [](int signal) {
    const std::time_t now = std::time(nullptr);
    if (interrupted_at == 0) interrupted_at = now;
    if (now > interrupted_at + 1) std::_Exit(128 + signal);
  };
  for (const int signal : {SIGHUP, SIGINT, SIGTERM}) {
    // Under nohup a hangup must stay ignored.
    if (std::signal(signal, handle) == SIG_IGN && signal == SIGHUP) std::signal(signal, SIG_IGN);
  }
}

void prepare_output(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder / "findings", error);
  for (const fs::path& each : {folder, folder / "findings"}) {
    if (!error && access(each.c_str(), W_OK) != 0) error.assign(errno, std::generic_category());
  }
  // If this run dies, an earlier one's summary must not pass for its own.
  if (!error) fs::remove(folder / "summary.json", error);
  if (error) {
    throw CannotRun(
        fmt::format("--out {}: cannot write there: {}", folder.string(), error.message()));
  }
}

// Where the workers pool their libFuzzer inputs, which mean nothing to another build.
class ScratchFolder {
 public:
  explicit ScratchFolder(const fs::path& parent) : path_((parent / ".scratch-XXXXXX").string()) {
    if (mkdtemp(path_.data()) == nullptr) throw CannotRun(path_ + ": " + std::strerror(errno));
    fs::create_directory(path_ + "/corpus");
  }
  ~ScratchFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  std::string path() const { return fs::absolute(path_); }

 private:
  std::string path_;
};

// One line that is rewritten on a terminal, and a new line now and then in a log.
class Progress {
 public:
  bool is_due(double seconds) const { return seconds >= next_; }

  void show(double seconds, const std::string& line) {
    next_ = seconds + (is_terminal_ ? 0.5 : std::clamp(seconds / 4, 5.0, 60.0));
    clear();
    print(is_terminal_ ? line : line + "\n", stderr);
  }

  void clear() const {
    if (is_terminal_) std::fputs("\r\033[K", stderr);
  }

 private:
  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  double next_ = 1;
};

class Campaign {
 public:
  Campaign(const FuzzOptions& options, const Backend& backend)
      : options_(options),
        backend_(backend),
        ops_(select_ops(options.ops)),
        generator_(ops_, harness::FuzzProfile::of(backend.name)),
        seed_(options.seed ? *options.seed : std::random_device()()),
        scratch_(options.out),
        findings_(
            fs::path(options.out) / "findings",
            fmt::format("{} replay --backend {}", shell_quoted(options.command), backend.name),
            options.timeout) {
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
    tend_slots();
    start_ = Clock::now();  // A GPU may have taken seconds to wake.
    while (!std::ranges::all_of(slots_, &FuzzSlot::has_stopped)) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
      const bool has_enough = options_.stops_at_first && !findings_.all().empty();
      if (interrupted_at != 0 || has_enough || elapsed() >= options_.time) {
        std::ranges::for_each(slots_, &FuzzSlot::ask_to_stop);
      }
      tend_slots();
      if (progress_.is_due(elapsed())) progress_.show(elapsed(), summary().progress_line());
    }
    progress_.clear();
    stop_ = Clock::now();
  }

  void shrink_findings() {
    for (size_t i = 0; i < findings_.all().size() && options_.shrink_time > 0; ++i) {
      const Finding& finding = findings_.all()[i];
      print(fmt::format("Shrinking {} for up to {:g} s\n", finding.file.string(),
                        options_.shrink_time),
            stderr);
      const harness::Case call = load_case(finding.file, harness::kDefaultMaxMemory);
      const std::optional<Failure> failure =
          shrink_failure(call, backend_, {options_.shrink_time, options_.timeout});
      failure ? findings_.replace(i, *failure)
              : print("It passed this time, so it is kept as it was found\n", stderr);
    }
  }

  FuzzSummary summary() const {
    std::vector<const fuzz::FuzzState*> states;
    for (const FuzzSlot& slot : slots_) states.push_back(&slot.state());
    FuzzSummary result(ops_, states, findings_.all());
    result.backend = backend_;
    result.seed = seed_;
    result.seconds = elapsed();
    result.interrupted = interrupted_at != 0;
    return result;
  }

 private:
  double elapsed() const { return Seconds(stop_.value_or(Clock::now()) - start_).count(); }

  void tend_slots() {
    for (FuzzSlot& slot : slots_) {
      std::optional<Failure> failure = slot.tend(findings_.all());
      const Finding* finding = failure ? findings_.add(std::move(*failure)) : nullptr;
      if (finding == nullptr) continue;
      progress_.clear();
      print(fmt::format("Found in {}: {}. Saved as {}\n", finding->op, finding->fault.what,
                        finding->file.string()),
            stderr);
    }
  }

  const FuzzOptions& options_;
  const Backend& backend_;
  std::vector<const harness::Op*> ops_;
  harness::CaseGenerator generator_;
  uint64_t seed_;
  ScratchFolder scratch_;
  Findings findings_;
  std::list<FuzzSlot> slots_;
  Progress progress_;
  Clock::time_point start_ = Clock::now();
  std::optional<Clock::time_point> stop_;
};

}  // namespace

ExitStatus run_fuzz(const FuzzOptions& options) {
  const Backend backend = open_backend(options.backend);
  prepare_output(options.out);
  catch_interrupts();
  Campaign campaign(options, backend);

  const fs::path file = fs::path(options.out) / "summary.json";
  // What was done before the backend gave out is still worth its summary.
  std::optional<std::string> breakdown;
  try {
    campaign.run();
    save(file, campaign.summary().to_json());  // In case the shrinking is cut short.
    campaign.shrink_findings();
  } catch (const std::exception& error) {
    breakdown = error.what();
  }
  FuzzSummary summary = campaign.summary();
  summary.interrupted |= breakdown.has_value();
  save(file, summary.to_json());
  print(fmt::format("\n{}\nThese figures are also in {}\n", summary.to_text(), file.string()));

  if (breakdown) print(fmt::format("kvassay: the run ended early: {}\n", *breakdown), stderr);
  if (!summary.findings.empty()) return ExitStatus::kFoundSomething;
  return breakdown || summary.execs() == 0 ? ExitStatus::kCouldNotRun : ExitStatus::kAllWell;
}

}  // namespace kvassay::cli
