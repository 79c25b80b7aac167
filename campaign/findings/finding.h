// Describes a finding, which is one fault together with the smallest case that shows it.
#pragma once

#include <filesystem>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "campaign/findings/cause.h"
#include "harness/cases/case.h"
#include "harness/judging/verdict.h"

namespace kvassay::campaign {

struct Finding {
  static Finding of(const Failure& failure, Cause cause);  // The new finding has no hits yet.

  std::string title() const;
  std::string calls_text() const;  // A line for each call of its case, with shapes and scalars.

  std::string op;
  harness::CallKind input = {};
  harness::Fault fault = {};
  std::filesystem::path file = {};
  std::string replay_command = {};
  std::filesystem::path reproducer = {};
  int64_t hits = 0;
  std::set<std::string> symptoms = {};  // The `what` of each failure.
  std::shared_ptr<const harness::Case> call = {};
  std::string worker_output = {};
  Cause cause = {};
  std::vector<std::string> caveats = {};  // Notes for the reader, such as how often it fails.
  std::set<std::string> origins = {};     // The first few files whose cases have shown it.
  bool passed_before = false;             // One of its cases passed in an earlier run.
  bool is_examined = true;                // If false, the finding may stand for several faults.
};

}  // namespace kvassay::campaign
