// Compares the results of two benchmark runs. docs/benchmarks.md explains how the noise is
// estimated.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "bench/results.h"
#include "support/table.h"

namespace kvassay::bench {

struct Change {
  enum class Verdict : uint8_t { kSame, kNoisy, kFaster, kYardstickSlower, kSlower };

  std::string workload;
  std::string subject;
  std::string clock;
  double old_time;
  double new_time;
  double noise;  // The uncertainty of log(new_time / old_time).
  Verdict verdict = Verdict::kSame;
};

struct Comparison {
  // Something about which the two runs cannot tell whether it has become slower.
  struct Gap {
    std::string what;
    std::string why;  // A clause in lower case.
  };

  // A time counts as changed if it differs by more than `threshold`, such as 0.05, and by more than
  // the noise.
  static Comparison of(const Results& old_run, const Results& new_run, double threshold);

  // Lists only the timings that have changed, unless `shows_all` is set.
  std::string text(support::Markup markup, bool shows_all) const;

  double threshold;
  std::vector<Change> changes;  // One for each timing that both runs have.
  std::vector<std::string> warnings;
  std::vector<std::string> failures;  // The new run's failed checks, and our timings that it lacks.
  std::vector<Gap> gaps = {};
};

}  // namespace kvassay::bench
