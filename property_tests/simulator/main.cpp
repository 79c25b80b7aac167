// The program behind `kvassay simulate`, which is built for each backend.
#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <fstream>

#include "property_tests/simulator/order.h"
#include "property_tests/simulator/simulation.h"

extern "C" int LLVMFuzzerRunDriver(int* argc, char*** argv, int (*test)(const uint8_t*, size_t));

namespace kvassay::simulation {
namespace {

using Verdict = Run::Verdict;

int status_of(const Run& run) {
  if (run.alarm) return kFound;
  return run.verdict == Verdict::kClean ? 0 : kUnproven;
}

int show(const Run& run) {
  fmt::print("{}", run.describe());
  return status_of(run);
}

// Stops at the first run that goes otherwise than it should.
int run_seeds(const Order& order) {
  Integers delays;
  int64_t protected_tokens = 0;
  for (int64_t i = 0; i < order.runs; ++i) {
    const Run run = simulate(order.fault, order.site, order.steps, order.seed + i);
    if (run.verdict > Verdict::kCaught) {
      fmt::print("Seed {}, after {} that went as they should:\n", order.seed + i, i);
      show(run);
      return run.guard_has_failed() ? kFound : kUnproven;
    }
    if (run.verdict == Verdict::kCaught) delays.push_back(run.delay());
    protected_tokens += run.protected_tokens;
  }
  if (delays.empty()) {
    fmt::print("No alarm in {} runs of {} steps, which checked or stamped {} slots.\n", order.runs,
               order.steps, protected_tokens);
    return 0;
  }
  std::ranges::sort(delays);
  fmt::print(
      "The guard reported {} with the right reason in {} of {} runs.\nDelay in steps: least {}, "
      "median {}, most {}.\n",
      name_of(order.fault), delays.size(), order.runs, delays.front(), delays[delays.size() / 2],
      delays.back());
  return 0;
}

// What the engine did guides libFuzzer too, and on a GPU nothing else does.
__attribute__((used, section("__libfuzzer_extra_counters"))) std::array<uint8_t, 4096> features;

constexpr int64_t kLeastSchedules = 100;  // As many as the valid calls that `fuzz` needs of an op.

struct Campaign {
  std::string artifact;
  int64_t schedules = 0;
  int64_t steps = 0;
  int64_t faults = 0;
} campaign;

void note_features(const Run& run) {
  const Events& e = run.events;
  size_t kind = static_cast<size_t>(run.scenario.fault) * 8;
  for (const int64_t count : {e.requests, e.shared_tokens, e.evictions, e.split_prompts,
                              e.slid_windows, e.rejected_drafts, e.aborts, run.steps})
    features.at(kind++ * 32 + std::bit_width(static_cast<uint32_t>(count)) % 32) = 1;
}

// Whatever its verbosity, libFuzzer prints notes on itself at its start and at its end. So stderr
// is on only during a schedule, where a crash or a hang must be reported, and at the process's
// exit.
void show_stderr(bool is_shown) {
  static const int real = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
  static const int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
  if (real >= 0 && nowhere >= 0) dup2(is_shown ? real : nowhere, STDERR_FILENO);
}

int test_schedule(const uint8_t* bytes, size_t size) {
  show_stderr(true);
  const Run run = simulate_schedule({bytes, size});
  note_features(run);
  ++campaign.schedules;
  campaign.steps += run.steps;
  if (run.verdict == Verdict::kCaught) ++campaign.faults;
  if (!run.guard_has_failed()) {
    show_stderr(false);
    return 0;
  }
  std::ofstream(campaign.artifact, std::ios::binary)
      .write(reinterpret_cast<const char*>(bytes), static_cast<std::streamsize>(size));
  show(run);
  std::fflush(stdout);
  std::_Exit(kFound);
}

int fuzz(const Order& order) {
  campaign.artifact = order.artifact;
  // libFuzzer ends the process itself.
  std::atexit([] {
    show_stderr(true);
    fmt::print(
        "No false alarm, wrong reason or miss in {} schedules of {} steps in all, with {} faults "
        "reported.\n",
        campaign.schedules, campaign.steps, campaign.faults);
    if (campaign.schedules >= kLeastSchedules) return;
    fmt::print("A pass needs at least {} schedules. Raise --fuzz.\n", kLeastSchedules);
    std::fflush(stdout);
    std::_Exit(kUnproven);
  });
  std::vector<std::string> words{
      "kvassay-simulator",
      fmt::format("-seed={}", order.seed % 0xFFFF'FFFF + 1),  // 0 would mean any.
      fmt::format("-max_total_time={}", order.fuzz_seconds),
      fmt::format("-max_len={}", kScheduleBytes),
      "-exact_artifact_path=" + order.artifact,
      "-len_control=0",
      "-rss_limit_mb=0",  // A CUDA context would count against it.
      "-timeout=300",
      "-report_slow_units=300",
      "-verbosity=0",
      "-print_funcs=0"};
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  auto count = static_cast<int>(words.size());
  char** arguments = pointers.data();
  show_stderr(false);
  return LLVMFuzzerRunDriver(&count, &arguments, test_schedule);
}

int obey(const Order& order) {
  if (order.fuzz_seconds > 0) return fuzz(order);
  if (!order.schedule.empty()) return show(simulate_schedule(order.schedule));
  if (order.runs > 0) return run_seeds(order);
  return show(simulate(order.fault, order.site, order.steps, order.seed));
}

}  // namespace
}  // namespace kvassay::simulation

int main(int argc, char** argv) {
  using namespace kvassay::simulation;
  try {
    if (argc != 2 || argv[1][0] != '{')
      throw std::invalid_argument(
          "this program is started by `kvassay simulate`. Run that instead.");
    return obey(nlohmann::json::parse(argv[1]).get<Order>());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "kvassay: %s\n", error.what());
    return kUnproven;
  }
}
