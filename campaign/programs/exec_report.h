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
  // `failure` says how the command has ended, and is empty if it has succeeded.
  ExecReport(std::string_view log, std::string failure);

  RunVerdict verdict() const;
  std::string to_text(uint64_t seed) const;

 private:
  struct Fault {
    std::string details;  // Of the first time.
    std::set<std::string> tests;
  };

  std::string failure_;
  std::set<std::string> kernels_;  // Those that have run, to their end or to a fault.
  std::map<std::pair<std::string, std::string>, Fault> faults_;  // By title and source lines.
  std::map<std::string, std::string> obstacles_;                 // By kernel.
  std::map<std::string, std::set<std::string>> remarks_;         // Each with its tests.
};

}  // namespace kvassay::campaign
