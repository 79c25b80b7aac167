#include "bench/run/subject.h"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <span>
#include <utility>

#include "bench/results.h"

namespace kvassay::bench {
namespace {

class ReferenceSubject : public Subject {
 public:
  std::string_view name() const override { return kReference; }
  std::string device() const override { return reference_->device(); }
  int64_t workspace_bytes(const harness::Op& /*op*/,
                          const harness::Layout& /*layout*/) const override {
    return 0;
  }

  harness::Result run(const harness::Op& op, const harness::Image& image) override {
    repeat_ = [this, &op, &image] { reference_->run(op, image); };
    return reference_->run(op, image);
  }

  std::vector<Clock> take_clocks() override {
    return {{kWall, [call = std::exchange(repeat_, {})] { return wall_microseconds(call); }}};
  }

 private:
  std::unique_ptr<harness::Backend> reference_ = harness::make_reference_backend();
  std::function<void()> repeat_;
};

// Copies the first half of the memory to the second, again and again as a timed kernel is called.
// Returns the most bytes that were read and written in a microsecond.
double copying_speed(std::span<char> memory) {
  constexpr size_t kLeastBytesOfAPass = size_t{16} << 20;
  constexpr int kPasses = 4;
  const size_t half = memory.size() / 2;
  const size_t copies = std::max<size_t>(kLeastBytesOfAPass / memory.size(), 1);
  double best = HUGE_VAL;
  for (int pass = 0; pass < kPasses; ++pass) {
    best = std::min(best, wall_microseconds([&] {
                      for (size_t copy = 0; copy < copies; ++copy) {
                        std::memcpy(&memory[half], memory.data(), half);
                        benchmark::DoNotOptimize(memory.data());
                      }
                    }));
  }
  return static_cast<double>(copies * memory.size()) / best;
}

}  // namespace

double wall_microseconds(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

Ceilings measure_host_ceilings() {
  constexpr int64_t kFewestBytes = int64_t{4} << 10;
  constexpr int64_t kMostBytes = int64_t{512} << 20;
  constexpr double kNoLimit = 1e-3;  // The file format holds only positive times.
  std::vector<char> memory(kMostBytes, 1);
  const double uncached = copying_speed(memory);
  Ceilings ceilings{kNoLimit, kNoLimit, uncached, uncached};
  for (int64_t bytes = kFewestBytes; bytes < kMostBytes; bytes *= 2)
    ceilings.cached_bytes_a_microsecond[bytes] = copying_speed(std::span(memory).first(bytes));
  return ceilings;
}

std::unique_ptr<Subject> make_reference_subject() { return std::make_unique<ReferenceSubject>(); }

}  // namespace kvassay::bench
