// Runs many cases on several workers at once.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "campaign/workers/opened_backend.h"
#include "fuzz/protocol.h"
#include "harness/files/stored_case.h"
#include "support/deadline.h"

namespace kvassay::campaign {

// Returns a case file's text and its folder. May throw FileError.
using CaseSource = std::function<harness::CaseText()>;

struct RunPlan {
  fuzz::Job job;
  support::Seconds timeout;
  std::string sanitizer = {};       // The compute-sanitizer tool that the workers run under.
  support::Deadline deadline = {};  // Cases that have not ended by then get no result.
  int64_t repeats = 1;  // A case that passes is run again, up to this many times in all.
};

struct CaseResult {
  fuzz::Reply reply;
  std::string worker_output = {};  // Empty unless the case failed.
};

// Starts a thread for each of `workers`. `on_result` is called for one case at a time, in any
// order. Throws CannotRun.
void run_in_parallel(std::span<const OpenedBackend> workers, const RunPlan& plan,
                     std::span<const CaseSource> cases,
                     const std::function<void(size_t index, CaseResult)>& on_result);

}  // namespace kvassay::campaign
