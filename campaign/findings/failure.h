// Describes one failure of one case, before it has been sorted into a finding.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "harness/cases/case.h"
#include "harness/judging/verdict.h"

namespace kvassay::campaign {

// One case that failed once.
struct Failure {
  std::string op;
  harness::CallKind input;
  harness::Fault fault;
  std::optional<harness::Case> call = {};
  std::string worker_output = {};
  // The kernel variant that ran. Empty if its worker died before it could say.
  std::string variant = {};
  bool passed_before = false;  // This very case passed in an earlier run.
  std::string origin = {};     // The file that the case came from, if any.
  // Regenerates some of the calls that the kernel had been given before this one, if they are
  // known.
  std::function<std::vector<harness::Case>()> earlier_calls = {};
};

}  // namespace kvassay::campaign
