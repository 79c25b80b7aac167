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

std::string describe(const harness::Fault& fault);  // Returns a single line.

// Checks the workload on each subject, and times those that pass.
Row measure(const Workload& workload, const std::vector<std::unique_ptr<Subject>>& subjects);

struct Session {
  // Measures the workloads, with the reference as one more subject unless the subjects are a
  // plug-in's. After each workload the results are saved to `out` plus ".partial", a file that the
  // command renames at the end.
  void run(const std::string& filter, const std::string& out);

  Results results = {};  // The caller fills in what it knows of the machine and the versions.
  std::vector<std::unique_ptr<Subject>> subjects = {};
  // Measures the workloads that are too large for the reference. If it is not set, they are left
  // out.
  std::function<Row(const Workload&)> measure_large = {};
};

}  // namespace kvassay::bench
