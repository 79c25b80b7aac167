// The failures of one fuzzing run, gathered into findings that each keep their smallest case.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "cli/cause.h"
#include "cli/files.h"
#include "harness/cases/case.h"
#include "harness/judging/verdict.h"

namespace kvassay::cli {

struct Finding {
  static Finding of(const Failure& failure, Cause cause);  // With no hits yet.

  std::string title() const;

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
  std::vector<std::string> caveats = {};  // Sentences, such as how often it fails.
  std::set<std::string> origins = {};     // The first few files whose cases have shown it.
  bool passed_before = false;             // One of its cases passed in an earlier run.
  bool is_examined = true;                // If not, it may stand for several faults.
};

class Findings {
 public:
  struct Options {
    std::filesystem::path folder;  // What it already holds is left alone. Empty saves nothing.
    std::string replay_command;    // It lacks only the file.
    double timeout;
    // Someone else's faults cannot be fixed one by one to uncover the next.
    bool keeps_faults_apart;
  };

  explicit Findings(Options options) : options_(std::move(options)) {}

  // Gives the finding if it is a new one. Throws CannotRun if it cannot be saved.
  const Finding* add(Failure failure);
  void replace(size_t index, Failure failure);
  void attach_reproducer(size_t index, std::string_view script);
  // Only shrinking shows the cause of a crash.
  void merge_equal_causes();
  const std::vector<Finding>& all() const { return findings_; }

 private:
  bool is_same_fault(const Finding& finding, const Failure& failure) const;
  void keep(Finding& finding, Failure failure) const;
  std::filesystem::path unused_file(const std::string& title) const;

  Options options_;
  std::vector<Finding> findings_;
};

}  // namespace kvassay::cli
