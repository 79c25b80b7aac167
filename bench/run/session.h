// One run of the benchmarks, in the C++ program or in Python.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "bench/results.h"
#include "bench/run/subject.h"
#include "bench/workloads.h"

namespace kvassay::bench {

// Checks the workload on each subject, and times those that pass.
Row measure(const Workload& workload, const std::vector<std::unique_ptr<Subject>>& subjects);

struct Session {
  // Adds the reference to the subjects. Saves the results after each workload, in `out` with
  // ".partial" added, which the command renames.
  void run(const std::string& filter, const std::string& out);

  Results results = {};  // What the caller knows of the setting.
  std::vector<std::unique_ptr<Subject>> subjects = {};
};

}  // namespace kvassay::bench
