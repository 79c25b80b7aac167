// Provides the sentences and tables that several reports share. They are not yet escaped.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "campaign/state/night_summary.h"
#include "support/table.h"

namespace kvassay::campaign::report {

std::string duration(double seconds);              // "4.2 s", "3 min 5 s", "1 h 0 min"
std::string percent(int64_t part, int64_t whole);  // Rounded down, so 100% means all.

bool is_muted(const NightFinding& finding);         // A fixed finding does not count as muted.
std::string standing(const NightFinding& finding);  // "new", "known, muted"
std::string outcome(const Sighting& sighting);      // "failed 3 of 5 runs"
std::string outcome_tonight(const NightFinding& finding);
std::string new_symptoms(const NightFinding& finding);  // A sentence, or empty.
// Returns sentences about the finding's new symptoms, the case files that show it, and its caveats.
std::vector<std::string> remarks(const NightFinding& finding);

struct Fact {
  std::string name;
  std::string value;
};
// Returns the night's label, date, duration, shards and devices, leaving out any that it lacks.
std::vector<Fact> setting(const NightSummary& night);
// A warning if the kernels ran on the emulator alone, or else empty.
std::string emulator_caveat(const NightSummary& night);

inline constexpr size_t kStageTextColumns = 2;
support::Table stage_table(const NightSummary& night);
inline constexpr size_t kSkipTextColumns = 3;
// The skipped cases by stage and reason, the most frequent first. Empty if none was skipped.
support::Table skip_table(const NightSummary& night);
std::vector<Gap> breakdowns_first(const NightSummary& night);

}  // namespace kvassay::campaign::report
