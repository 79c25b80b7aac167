#include "campaign/findings/reproducer.h"

#include <fmt/format.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "campaign/installation.h"
#include "campaign/workers/crash_report.h"
#include "campaign/workers/worker_watch.h"
#include "harness/files/case_file.h"
#include "support/files.h"
#include "support/scratch_folder.h"
#include "support/text.h"

namespace kvassay::campaign {
namespace {

namespace fs = std::filesystem;
using Status = harness::Verdict::Status;

constexpr support::Seconds kTimeToDraft(120);  // The worker has to run the reference for it.

Reproducer no_script(std::string_view cause) {
  return {.caveat = fmt::format("There is no script, as {}.", cause)};
}

std::string_view last_line(std::string_view text) {
  const std::vector<std::string_view> lines = support::split(text, '\n');
  return lines.empty() ? "no reason was given" : lines.back();
}

// A script imports the plug-in, so it may take as much memory as a worker that is starting.
std::optional<int> wait_within_time_and_memory(support::ChildProcess& trial, int64_t worker_memory,
                                               const support::Deadline& deadline) {
  constexpr double kSecondsBetweenLooks = 0.02;
  WorkerWatch watch(trial.pid(), worker_memory);
  while (!deadline.has_passed()) {
    if (const auto status = trial.wait_until(deadline.within(kSecondsBetweenLooks))) return status;
    if (const std::optional<MemoryExcess> excess = watch.find_memory_excess())
      throw support::CannotRun(
          fmt::format("running it took over {}", support::in_mebibytes(excess->allowed)));
  }
  return std::nullopt;
}

// Runs the Python program `command`, which finishes the worker's draft of the script and tries it.
// That program keeps its best result so far in a file, so it can be ended at any time.
Reproducer run_trial(support::Words command, const std::string& draft, support::Seconds timeout,
                     int64_t worker_memory, const support::Deadline& deadline) {
  const support::ScratchFolder folder(fs::temp_directory_path());
  const fs::path result = fs::path(folder.path()) / "result.json";
  support::save(fs::path(folder.path()) / "draft.json", draft);
  command.insert(command.end(), {folder.path(), fmt::format("{}", timeout.count())});
  support::ChildProcess trial(command, {python_environment()});
  const std::optional<int> status = wait_within_time_and_memory(trial, worker_memory, deadline);
  if (!fs::exists(result)) {
    if (!status) throw support::OutOfTime();
    return no_script(fmt::format("writing it failed: {}", last_line(trial.output())));
  }
  const nlohmann::json json = nlohmann::json::parse(support::load(result));
  Reproducer reproducer{json.at("script"), json.at("caveat")};
  if (status && *status != 0)
    reproducer.caveat = fmt::format("The script could not be run: {}.", last_line(trial.output()));
  return reproducer;
}

Reproducer draft_and_try(const support::Words& trial, const harness::Case& call,
                         const harness::Fault& fault, CaseRunner& runner,
                         support::Seconds timeout) {
  if (!call.calls.empty()) return no_script("the case is a sequence of calls");
  if (call.conditions.graph || call.conditions.stream != 0)
    return no_script("the call needs a stream or a graph of its own");
  if (call.conditions.far_lead > 0) return no_script("the call's tensors would take gigabytes");
  if (fault.what == kPassedMemoryLimit)
    return no_script("nothing would stop the script from using up the machine's memory");
  const fuzz::Reply reply = runner.run(
      {.file = write_case(call), .wants_reproducer = true, .fault = fault}, kTimeToDraft);
  if (!reply.unreadable.empty()) return no_script("the case cannot be read: " + reply.unreadable);
  if (reply.verdict.status == Status::kSkipped) return no_script(reply.verdict.fault.what);
  if (reply.verdict.status != Status::kPassed)
    return no_script("writing it failed: " + reply.verdict.fault.what);
  // A GPU in exclusive mode serves one process at a time.
  if (runner.backend().abilities().is_gpu) runner.stop();

  // Most scripts are run once. This allows for several runs that each import a framework, compile,
  // and then hang.
  constexpr double kRuns = 6;
  constexpr double kSecondsToImport = 60;
  const double compile_time = runner.backend().supports.at(call.op).compile_time;
  const double limit = kRuns * (kSecondsToImport + compile_time + timeout.count());
  return run_trial(trial, reply.text, timeout, runner.backend().launcher.worker_memory,
                   runner.deadline().within(limit));
}

// Variants of the call whose long tensors follow a formula, with the plainest first.
std::vector<std::string> patterned_cases(const harness::Case& call) {
  const support::ScratchFolder folder(fs::temp_directory_path());
  const std::string file = fs::path(folder.path()) / "case.json";
  support::save(file, write_case(call));
  support::Words command = python_command("kvassay._report.patterns");
  command.push_back(file);
  if (support::run_program(command, "", {python_environment()}) != 0) return {};
  return nlohmann::json::parse(support::load(file));
}

}  // namespace

Reproducer make_report(harness::Case call, harness::Fault fault, CaseRunner& runner,
                       support::Seconds timeout, const std::string& plugin,
                       const std::string& stem) {
  for (const std::string& text : patterned_cases(call)) {
    const harness::Verdict verdict = runner.run({text}, timeout).verdict;
    if (verdict.status != Status::kFailed || verdict.fault.what != fault.what) continue;
    call = harness::read_case(text, harness::kDefaultMaxMemory);
    fault = verdict.fault;
    break;
  }
  support::Words trial = python_command("kvassay._report.trial");
  trial.insert(trial.end(), {plugin, stem, std::to_string(call.conditions.schedule_seed)});
  return draft_and_try(trial, call, fault, runner, timeout);
}

Reproducer make_reproducer(const harness::Case& call, const harness::Fault& fault,
                           CaseRunner& runner, support::Seconds timeout) {
  if (!runner.backend().is_python_plugin()) return {};
  if (runner.backend().abilities().is_emulated)
    return no_script(
        "it could be tried only on a GPU. `kvassay reproducer` makes a short report instead");
  try {
    return draft_and_try(python_command("kvassay._reproducer_trial"), call, fault, runner, timeout);
  } catch (const std::exception& error) {
    // Trouble with the script must not lose the finding.
    return no_script(error.what());
  }
}

}  // namespace kvassay::campaign
