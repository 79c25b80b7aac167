// Declares the commands that make, show and compare benchmark results.
#pragma once

#include <string>

#include "campaign/exit_status.h"

namespace kvassay::cli {

struct BenchOptions {
  std::string filter;
  std::string out = "kvassay-out/bench.json";
  std::string backend;  // If empty, `cuda` is used if there is a GPU, and otherwise `reference`.
  std::string peer;     // Empty for SGLang if it can be loaded.
  std::string plugin;  // If set, this plug-in's kernels for declared ops are timed instead of ours.
  bool only_lists = false;
};
campaign::ExitStatus run_bench(const BenchOptions& options);

struct CompareOptions {
  std::string old_path;
  std::string new_path;
  double threshold_percent = 5;
  std::string filter;
  std::string markdown_path;
  bool only_changes = false;
};
campaign::ExitStatus run_compare(const CompareOptions& options);

bool holds_results(const std::string& path);
void show_results(const std::string& path, const std::string& form);  // text, markdown or svg

}  // namespace kvassay::cli
