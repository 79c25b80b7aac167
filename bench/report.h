// Formats the results of one benchmark run for a reader.
#pragma once

#include <optional>
#include <string>

#include "bench/results.h"
#include "support/table.h"

namespace kvassay::bench {

// The timings that a report shows first for a row. They use the best clock that both our kernel and
// the peer have, and either may be null. In a plug-in's results, `ours` is its fastest kernel.
struct Headline {
  static Headline of(const Row& row, const Results& results);
  std::optional<double> speed_up() const;

  const Timing* ours = nullptr;
  const Timing* peer = nullptr;
};

// The workloads' targets are ratios to SGLang, and say nothing of another peer.
inline bool has_targets(const Results& results) { return results.peer == "sglang"; }

std::string report(const Results& results, support::Markup markup);
// Returns an SVG chart of each time beside its floor. Throws std::invalid_argument if the results
// have no GPU times.
std::string chart(const Results& results);

}  // namespace kvassay::bench
