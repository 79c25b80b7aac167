#include "bench/run/subject.h"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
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

}  // namespace

double wall_microseconds(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

Ceilings measure_host_ceilings() {
  constexpr size_t kBytes = size_t{256} << 20;
  constexpr double kNoLimit = 1e-3;  // The file format holds only positive times.
  std::vector<char> memory(2 * kBytes, 1);
  double best = HUGE_VAL;
  for (int pass = 0; pass < 3; ++pass) {
    best = std::min(best, wall_microseconds([&] {
                      std::memcpy(&memory[kBytes], memory.data(), kBytes);
                      benchmark::DoNotOptimize(memory.data());
                    }));
  }
  const double bytes_a_microsecond = 2 * static_cast<double>(kBytes) / best;
  return {kNoLimit, kNoLimit, bytes_a_microsecond, bytes_a_microsecond};
}

std::unique_ptr<Subject> make_reference_subject() { return std::make_unique<ReferenceSubject>(); }

}  // namespace kvassay::bench
