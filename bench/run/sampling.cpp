#include "bench/run/sampling.h"

#include <benchmark/benchmark.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <exception>

namespace kvassay::bench {
namespace {

// In microseconds. A sample is the mean of as many readings as fit its time.
constexpr double kGpuSampleTime = 2e3;
constexpr double kWallSampleTime = 6e3;  // So that the samples outlast a burst of other work.
constexpr double kWallWarmUpTime = 4e4;  // Threads and caches take that long to settle.
constexpr double kClockTime = 4e5;
constexpr double kFewestSamples = 3;
constexpr double kMostSamples = 21;

// No clock here is more precise than five digits, and rounding keeps the files short.
double to_five_digits(double value) { return std::stod(fmt::format("{:.5g}", value)); }

// Times independent multiplications on cached data, which slow down if another process shares the
// core.
double time_control() {
  static std::vector<uint64_t> words(1 << 13, 1);
  const auto pass = [] {
    for (uint64_t& word : words) {
      word = (word ^ (word >> 27)) * 0x94D049BB133111EB;
      benchmark::DoNotOptimize(word);
    }
  };
  pass();
  return wall_microseconds([&] {
    for (int i = 0; i < 4; ++i) pass();
  });
}

class Collector : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& /*context*/) override { return true; }
  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.run_type == Run::RT_Iteration)
        samples.push_back(to_five_digits(run.GetAdjustedRealTime()));
    }
  }

  std::vector<double> samples;
};

}  // namespace

Timing sample(std::string_view subject, const Clock& clock) {
  double first = 0;
  double cost = wall_microseconds([&] { first = clock.microseconds(); });
  // A slow call keeps its first reading to save time. Its check has already warmed it up.
  const bool keeps_first = cost > kClockTime / kFewestSamples;
  const bool is_wall = clock.name == kWall;
  double spent = cost;
  while (spent < (is_wall ? kWallWarmUpTime : kGpuSampleTime)) {
    cost = wall_microseconds(clock.microseconds);
    spent += cost;
  }
  const double readings = std::max((is_wall ? kWallSampleTime : kGpuSampleTime) / cost, 1.0);
  const double samples = std::clamp(kClockTime / (cost * readings), kFewestSamples, kMostSamples);

  std::exception_ptr failure;
  std::vector<double> controls;
  const auto take_sample = [&](benchmark::State& state) {
    if (is_wall) controls.push_back(time_control());
    for ([[maybe_unused]] const auto iteration : state) {
      try {
        if (!failure) state.SetIterationTime(clock.microseconds() / 1e6);
      } catch (...) {
        failure = std::current_exception();
      }
    }
  };
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the registry owns it.
  benchmark::RegisterBenchmark("clock", take_sample)
      ->UseManualTime()
      ->Unit(benchmark::kMicrosecond)
      ->Iterations(static_cast<int64_t>(readings))
      ->Repetitions(static_cast<int>(samples) - (keeps_first ? 1 : 0))
      ->ReportAggregatesOnly(false)
      ->DisplayAggregatesOnly(false);
  Collector collector;
  if (keeps_first) collector.samples.push_back(to_five_digits(first));
  benchmark::RunSpecifiedBenchmarks(&collector, "clock");
  benchmark::ClearRegisteredBenchmarks();
  if (failure) std::rethrow_exception(failure);
  return {std::string(subject), std::string(clock.name), collector.samples,
          controls.empty() ? 0 : to_five_digits(std::ranges::min(controls))};
}

}  // namespace kvassay::bench
