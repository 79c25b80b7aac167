// Decides what a pass is. Every command gathers Evidence, and gets its exit status from
// reach_verdict().
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "campaign/exit_status.h"

namespace kvassay::campaign {

// Something that should have been tested and was not.
struct Untested {
  bool operator==(const Untested&) const = default;

  std::string what;  // Such as an op, a case file, a workload or a backend.
  std::string why;   // A clause in lower case, such as "its worker crashed".
};

// A fault that has not been fixed, whether it is new or known.
struct OpenFault {
  std::string title;
  bool is_muted = false;  // A person has accepted it.
};

struct Evidence {
  // The names of what was asked for, and of what was tested to the end, with a pass or a failure.
  // Whatever is asked for and is not in `tested` counts as untested, even if no reason is given,
  // so a part of the work that a command forgets can never pass.
  std::set<std::string> asked = {};
  std::set<std::string> tested = {};
  // Each of these prevents a pass, whether or not it is named in `asked`.
  std::vector<Untested> untested = {};
  std::vector<OpenFault> faults = {};
};

struct RunVerdict {
  // One line for each entry of `untested`.
  std::string untested_text() const;

  ExitStatus status;
  // The evidence's own entries, and then whatever was asked for and not tested.
  std::vector<Untested> untested;
};

// kFoundSomething if a fault is open and not muted. Otherwise kCouldNotRun if anything is untested
// or nothing was tested, and otherwise kAllWell.
RunVerdict reach_verdict(const Evidence& evidence);

// How far fuzzing got with one op on one backend.
struct OpEffort {
  static constexpr int64_t kLeastValidCalls = 100;
  static constexpr int64_t kMostPlainCallsForEachThatRan = 10;

  bool skips_too_many() const {
    return calls_without_a_package > 0 ||
           plain_calls_run * kMostPlainCallsForEachThatRan < plain_calls_run + plain_calls_skipped;
  }

  int64_t valid_calls = 0;  // The valid calls that ran, whether they passed or failed.
  // Valid calls with contiguous, non-empty tensors that the kernel promises to take.
  int64_t plain_calls_run = 0;
  int64_t plain_calls_skipped = 0;
  int64_t calls_without_a_package = 0;  // A Python kernel could not import what it needs for them.
};

// Why the op does not count as tested, or nothing if it does.
std::optional<std::string> why_untested(const OpEffort& effort);

}  // namespace kvassay::campaign
