#include "cli/bench.h"

#include <fmt/format.h>
#include <sys/wait.h>

#include <cstring>
#include <filesystem>

#include "bench/comparison.h"
#include "bench/name_filter.h"
#include "bench/report.h"
#include "bench/workloads.h"
#include "campaign/bench_evidence.h"
#include "campaign/installation.h"
#include "campaign/workers/opened_backend.h"
#include "support/child_process.h"
#include "support/file_error.h"
#include "support/files.h"
#include "support/text.h"
#include "support/text_file.h"

namespace kvassay::cli {
namespace {

namespace fs = std::filesystem;

bench::Results load_results(const std::string& path) {
  try {
    return bench::read_results(support::read_file(path));
  } catch (const support::FileError& error) {
    throw support::CannotRun(fmt::format("{}: {}", path, error.what()));
  }
}

bench::Results load_workloads(const std::string& path, const bench::NameFilter& names) {
  bench::Results results = load_results(path);
  std::erase_if(results.rows, [&](const bench::Row& row) { return !names.matches(row.workload); });
  return results;
}

bool names_a_peer(const BenchOptions& options) {
  return !options.peer.empty() && options.peer != "none";
}

bool uses_gpu(const BenchOptions& options) {
  if (harness::abilities_of(options.backend).is_reference) {
    if (names_a_peer(options)) throw support::CannotRun("a peer is timed only with --backend cuda");
    return false;
  }
  try {
    campaign::open_backend({.name = harness::kGpuBackend});
    return true;
  } catch (const campaign::NoGpu& reason) {
    if (!options.backend.empty() || names_a_peer(options)) throw;
    support::print(fmt::format("Timing only the reference, as {}\n", reason.what()), stderr);
    return false;
  }
}

// Returns waitpid()'s status. If `out` is empty, the worker only lists the workloads.
int run_plugin_worker(const BenchOptions& options, const std::string& out) {
  support::Words command = campaign::python_command("kvassay._plugin_bench");
  command.insert(command.end(), {options.plugin, options.filter, out});
  return support::run_program(command, "", {campaign::python_environment()});
}

// Returns waitpid()'s status.
int run_worker(const BenchOptions& options, bool on_gpu) {
  if (!options.plugin.empty()) return run_plugin_worker(options, options.out);
  if (on_gpu && options.peer != "none") {
    support::Words command = campaign::python_command("kvassay._bench");
    command.insert(command.end(), {options.peer, options.filter, options.out});
    const int status = support::run_program(command, "", {campaign::python_environment()});
    // If no peer could be loaded, even for lack of Python or the package, the reason has already
    // been printed.
    const bool has_no_peer =
        WIFEXITED(status) && load_results(options.out + ".partial").rows.empty();
    if (!has_no_peer || names_a_peer(options)) return status;
    support::print("Going on without a peer.\n", stderr);
  }
  return support::run_program(
      {campaign::worker_program("bench"),
       on_gpu ? harness::kGpuBackend : harness::kReferenceBackend, options.filter, options.out},
      "");
}

std::string command_of(const BenchOptions& options) {
  std::string command = "kvassay bench";
  for (const auto& [flag, value] : {std::pair("backend", options.backend),
                                    {"peer", options.peer},
                                    {"plugin", options.plugin},
                                    {"filter", options.filter}}) {
    if (!value.empty()) command += fmt::format(" --{} {}", flag, support::shell_quoted(value));
  }
  return command;
}

}  // namespace

campaign::ExitStatus run_bench(const BenchOptions& options) {
  const bool has_plugin = !options.plugin.empty();
  const std::vector<bench::Workload> workloads =
      has_plugin ? std::vector<bench::Workload>() : bench::find_workloads(options.filter);
  if (options.only_lists) {
    if (has_plugin && run_plugin_worker(options, "") != 0)
      throw support::CannotRun("the plug-in's workloads could not be listed");
    for (const bench::Workload& workload : workloads) support::print(workload.name + "\n");
    return campaign::ExitStatus::kAllWell;
  }
  std::error_code ignored;
  if (fs::is_directory(options.out, ignored) || fs::is_other(options.out, ignored) ||
      options.out.ends_with('/'))
    throw support::CannotRun(options.out +
                             ": --out must name a file, and not a folder, pipe or device");
  const bool on_gpu = !has_plugin && uses_gpu(options);

  // The previous results stay in place until the new ones are complete.
  const std::string partial = options.out + ".partial";
  support::save(partial, write_results(bench::Results()));
  const int status = run_worker(options, on_gpu);
  bench::Results results = load_results(partial);
  if (results.rows.empty()) fs::remove(partial, ignored);
  if (status != 0) {
    throw support::CannotRun(fmt::format(
        "the benchmark {}{}",
        WIFSIGNALED(status) ? fmt::format("died: {}", strsignal(WTERMSIG(status))) : "stopped",
        results.rows.empty() ? "" : "; what it had measured is in " + partial));
  }
  results.command = command_of(options);
  support::save(options.out, write_results(results));
  fs::remove(partial, ignored);
  support::print(
      fmt::format("{}\nSaved in {}\n", report(results, support::Markup::kPlain), options.out));

  // Without --filter, a run on the reference is not asked for the workloads that need a GPU.
  std::vector<std::string> asked;
  for (const bench::Workload& workload : workloads) {
    if (on_gpu || !workload.is_filled_on_gpu() || !options.filter.empty())
      asked.push_back(workload.name);
  }
  const campaign::RunVerdict verdict = campaign::reach_verdict(
      has_plugin
          ? campaign::evidence_of_plugin_run(results)
          : campaign::evidence_of_run(results, asked, names_a_peer(options) ? options.peer : ""));
  support::print(verdict.untested_text(), stderr);
  return verdict.status;
}

campaign::ExitStatus run_compare(const CompareOptions& options) {
  const bench::NameFilter names(options.filter);
  const bench::Results old_run = load_workloads(options.old_path, names);
  const bench::Results new_run = load_workloads(options.new_path, names);
  std::error_code absent;
  for (const std::string& input : {options.old_path, options.new_path}) {
    if (fs::equivalent(input, options.markdown_path, absent))
      throw support::CannotRun(input + ": --markdown would overwrite these results");
  }
  const auto comparison = bench::Comparison::of(old_run, new_run, options.threshold_percent / 100);
  support::print(comparison.text(support::Markup::kPlain, !options.only_changes));
  if (!options.markdown_path.empty())
    support::save(options.markdown_path,
                  comparison.text(support::Markup::kMarkdown, !options.only_changes));
  const campaign::RunVerdict verdict =
      campaign::reach_verdict(campaign::evidence_of_comparison(comparison));
  if (verdict.status == campaign::ExitStatus::kCouldNotRun) {
    support::print(
        comparison.changes.empty()
            ? "kvassay: the two runs have no timing in common\n"
            : "kvassay: not everything could be compared, so the comparison does not pass\n",
        stderr);
    if (!comparison.changes.empty() && old_run.gpu == new_run.gpu)
      support::print("To leave workloads out on purpose, choose the others with --filter.\n",
                     stderr);
  }
  return verdict.status;
}

bool holds_results(const std::string& path) {
  std::error_code ignored;
  try {
    // A pipe can be read only once, so it is left to the reader of cases.
    return fs::is_regular_file(path, ignored) && bench::is_results_file(support::read_file(path));
  } catch (const support::FileError&) {
    return false;
  }
}

void show_results(const std::string& path, const std::string& form) {
  const bench::Results results = load_results(path);
  support::print(form == "svg" ? chart(results)
                               : report(results, form == "markdown" ? support::Markup::kMarkdown
                                                                    : support::Markup::kPlain));
}

}  // namespace kvassay::cli
