// One run's results, for people.
#pragma once

#include <optional>
#include <string>

#include "bench/results.h"
#include "support/table.h"

namespace kvassay::bench {

// A row's timings by the best clock that our kernel and the peer both have. Either may be null.
// In the results of a plug-in, `ours` is its fastest kernel.
struct Headline {
  static Headline of(const Row& row, const Results& results);
  std::optional<double> speed_up() const;

  const Timing* ours = nullptr;
  const Timing* peer = nullptr;
};

// The workloads' targets are ratios to SGLang, and say nothing of another peer.
inline bool has_targets(const Results& results) { return results.peer == "sglang"; }

std::string report(const Results& results, support::Markup markup);
// An SVG picture of each time beside its floor. Throws std::invalid_argument without a GPU's times.
std::string chart(const Results& results);

}  // namespace kvassay::bench
