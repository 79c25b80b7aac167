// Two runs' results side by side. docs/benchmarks.md explains the noise.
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
  double noise;  // Of the ratio's logarithm.
  Verdict verdict = Verdict::kSame;
};

struct Comparison {
  // Something about which the two runs cannot tell whether it has become slower.
  struct Gap {
    std::string what;
    std::string why;  // A clause in lower case.
  };

  // A time has changed if it is `threshold` longer or shorter, such as 0.05, and beyond the noise.
  static Comparison of(const Results& old_run, const Results& new_run, double threshold);

  // Only the changes, unless `shows_all`.
  std::string text(support::Markup markup, bool shows_all) const;

  double threshold;
  std::vector<Change> changes;  // One for each timing that both runs have.
  std::vector<std::string> warnings;
  std::vector<std::string> failures;  // Checks that the new run failed, and kernels that it lost.
  std::vector<Gap> gaps = {};
};

}  // namespace kvassay::bench
