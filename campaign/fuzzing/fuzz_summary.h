// Adds up what a fuzzing run did, and writes that as text and as summary.json.
#pragma once

#include <array>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "campaign/findings/finding.h"
#include "campaign/verdict.h"
#include "campaign/workers/opened_backend.h"
#include "core/message.h"
#include "fuzz/fuzz_state.h"

namespace kvassay::campaign {

inline constexpr std::string_view kSummaryFormat = "kvassay-summary/1";

// What became of the cases of one op, or of all.
struct Tally {
  // Counts only the cases that passed.
  int64_t cases() const { return valid + bad_data + refused; }
  int64_t skipped() const;

  int64_t valid = 0;
  int64_t bad_data = 0;
  int64_t refused = 0;
  int64_t rules_total = 0;
  std::vector<std::string_view> rules_not_fired = {};
  std::vector<std::pair<std::string_view, int64_t>> launches = {};  // By variant.
  int64_t failed = 0;
  OpEffort effort = {};
  std::map<std::string, int64_t> skips = {};  // By reason.
  // The large valid calls, by kind.
  std::array<int64_t, harness::LargeCallPlan::kKinds> large = {};
  // The largest value of each size in those calls.
  std::vector<std::pair<std::string_view, int64_t>> largest = {};
};

// Returns the op's Hopper kernels if none of them was launched, as happens on any other GPU.
// `launches` counts by variant.
std::vector<std::string_view> hopper_kernels_not_run(
    std::string_view backend, std::string_view op,
    const std::map<std::string_view, int64_t>& launches);

struct FuzzSummary {
  FuzzSummary(const OpenedBackend& tested, std::span<const harness::Op* const> ops,
              std::span<const fuzz::FuzzState* const> states, std::vector<Finding> found);

  int64_t execs() const;  // Counts the cases that passed or failed.
  int64_t rules_fired() const { return total.rules_total - std::ssize(total.rules_not_fired); }

  void add_lines(std::span<const fuzz::FuzzState* const> states);

  RunVerdict verdict() const;
  // Whether an op is untested only for lack of time, and not because it fails or skips its calls.
  bool needs_more_time(std::string_view op) const;
  bool needs_more_time() const;  // Whether that is so for any op.

  std::string progress_line(int64_t finding_count) const;
  std::string to_text() const;
  std::string to_json() const;

  OpenedBackend backend;
  uint64_t seed = 0;
  int jobs = 0;
  double seconds = 0;
  bool interrupted = false;
  bool went_on_until_tested = false;
  std::string breakdown;  // What ended the run early, if the backend or the disk did.
  std::vector<std::pair<std::string_view, Tally>> by_op;
  Tally total;
  int64_t skipped = 0;
  std::map<std::string_view, std::string> untested;  // By op: why it does not count as tested.
  std::vector<Finding> findings;
  // By file and line: whether a call has reached it. Only the PTX machine can tell.
  std::map<std::string, std::map<int64_t, bool>> lines;
};

}  // namespace kvassay::campaign
