// Runs many cases on many workers.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "campaign/workers/opened_backend.h"
#include "harness/files/stored_case.h"

namespace kvassay::cli {

// Gives a case file's text and its folder. May throw FileError.
using CaseSource = std::function<harness::CaseText()>;

struct ReplayPlan {
  fuzz::Job job;
  Seconds timeout;
  std::string sanitizer = {};  // The tool that the workers are under.
  Deadline deadline = {};      // Cases that have not ended by then are never heard of.
  int64_t repeats = 1;         // A case that passes is run again, up to this many times in all.
};

struct Replayed {
  fuzz::Reply reply;
  std::string worker_output = {};  // If it failed.
};

// Starts a thread for each of `workers`. `hear` is called for one case at a time, in any order.
// Throws CannotRun.
void replay_each(std::span<const Backend> workers, const ReplayPlan& plan,
                 std::span<const CaseSource> cases,
                 const std::function<void(size_t index, Replayed)>& hear);

}  // namespace kvassay::cli
