// The failures of one fuzzing run. Those of one op and one kind are one finding, which keeps its
// smallest case on disk.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "harness/cases/case.h"
#include "harness/judging/verdict.h"

namespace kvassay::cli {

struct Failure {
  harness::Case call;
  harness::Fault fault;
  std::string worker_output = {};
};

struct Finding {
  std::string op;
  harness::Fault fault;
  std::filesystem::path file;
  std::string replay_command;
  int64_t hits = 0;
  std::set<std::string> symptoms = {};  // The `what` of each failure.
  size_t case_bytes = 0;
};

class Findings {
 public:
  // `replay_command` lacks only the file. What the folder already holds is left alone.
  Findings(std::filesystem::path folder, std::string replay_command, double timeout)
      : folder_(std::move(folder)), replay_command_(std::move(replay_command)), timeout_(timeout) {}

  // Gives the finding if it is a new one. Throws CannotRun if it cannot be saved.
  const Finding* add(Failure failure);
  void replace(size_t index, Failure failure) { keep(findings_.at(index), std::move(failure)); }
  const std::vector<Finding>& all() const { return findings_; }

 private:
  void keep(Finding& finding, Failure failure) const;
  std::filesystem::path unused_file(const std::string& title) const;

  std::filesystem::path folder_;
  std::string replay_command_;
  double timeout_;
  std::vector<Finding> findings_;
};

// Writes a file in one step. Throws CannotRun.
void save(const std::filesystem::path& path, std::string_view text);

}  // namespace kvassay::cli
