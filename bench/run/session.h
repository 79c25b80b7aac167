// One run of the benchmarks, in the C++ program or in Python.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "bench/results.h"
#include "bench/run/subject.h"
#include "bench/workloads.h"
#include "harness/judging/verdict.h"

namespace kvassay::bench {

std::string describe(const harness::Fault& fault);  // In one line.

// Checks the workload on each subject, and times those that pass.
Row measure(const Workload& workload, const std::vector<std::unique_ptr<Subject>>& subjects);

struct Session {
  // Adds the reference to the subjects, unless they are a plug-in's. Saves the results after each
  // workload, in `out` with
  // ".partial" added, which the command renames.
  void run(const std::string& filter, const std::string& out);

  Results results = {};  // What the caller knows of the setting.
  std::vector<std::unique_ptr<Subject>> subjects = {};
  // For workloads with excerpts, which are left out without it.
  std::function<Row(const Workload&)> measure_large = {};
};

}  // namespace kvassay::bench
