// Sums up the log of `kvassay exec`, and gives its verdict.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "campaign/verdict.h"

namespace kvassay::campaign {

class ExecReport {
 public:
  // `failure` says how the user's command failed, and is empty if it succeeded.
  ExecReport(std::string_view log, std::string failure);

  RunVerdict verdict() const;
  std::string to_text(uint64_t seed) const;

 private:
  struct Fault {
    std::string details;  // From the fault's first occurrence.
    std::set<std::string> tests;
  };

  std::string failure_;
  std::set<std::string> kernels_;  // The kernels that have run, to their end or to a fault.
  std::map<std::pair<std::string, std::string>, Fault> faults_;  // By title and source lines.
  // By kernel, what the PTX machine does not support in it.
  std::map<std::string, std::string> obstacles_;
  std::map<std::string, std::set<std::string>> remarks_;  // Each with its tests.
};

}  // namespace kvassay::campaign
