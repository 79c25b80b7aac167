// `kvassay exec` has every process of a command load the machine as a library. This file makes it
// log what it finds, and go on. A race does not end a launch, and any other fault does.
#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <optional>
#include <set>
#include <utility>

#include "emulator/ptx/language/not_supported.h"
#include "emulator/ptx/machine/launch.h"
#include "emulator/runtime/emulator.h"
#include "emulator/runtime/fault.h"
#include "emulator/runtime/front_end.h"
#include "emulator/runtime/races.h"
#include "emulator/runtime/state.h"
#include "support/exec_log.h"

namespace kvassay::emulator::ptx {
namespace {

namespace exec_log = support::exec_log;
using exec_log::Kind;

struct Report {
  std::string title;
  std::string details;
  std::string lines = {};
};

std::string log_path;
const Kernel* last_refused = nullptr;
std::optional<Report> fault_of_launch;
std::optional<std::string> stopped_test;  // In which a launch has not finished.

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// pytest names the test and then its phase. The name is empty in any other program.
std::string running_test() {
  const std::string test = variable("PYTEST_CURRENT_TEST");
  return test.substr(0, test.rfind(" ("));
}

void append(Kind kind, const Kernel* kernel, const Report& report) {
  // A kernel that is launched in a loop tends to make the same mistake each time.
  static std::set<std::string> logged;
  const std::string_view name = kernel != nullptr ? kernel->name : "";
  const std::string test = kind == Kind::kRan ? "" : running_test();
  const std::string head =
      fmt::format("{1}{0}{2}{0}{3}{0}{4}{0}{5}{0}", exec_log::kBetweenFields,
                  static_cast<char>(kind), name, test, report.title, report.lines);
  if (!logged.insert(head).second) return;
  const std::string record = head + report.details + exec_log::kAfterRecord;
  const int file = open(log_path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  // Without its record, a fault would pass.
  if (write(file, record.data(), record.size()) != std::ssize(record)) std::abort();
  close(file);
}

void end_launch_at_fault(const std::string& what, const std::string& details) {
  fault_of_launch = {what, fmt::format("{}\n  in {}", details, running_thread())};
  throw NotSupported(what);
}

// After a launch that has not finished, the next ones would work on junk and be blamed for that. So
// none runs until the next test.
void resume_in_new_test() {
  if (!stopped_test || *stopped_test == running_test()) return;
  stopped_test.reset();
  take_reason_for_giving_up();
}

// Two lines make one race, whichever has run first and however often a loop was unrolled.
Report report_of(const Race& race) {
  const std::set<std::string> lines{race.front_end->source_line(race.earlier.code),
                                    race.front_end->source_line(race.later.code)};
  return {fmt::format("a race on {} memory", race.is_shared ? "shared" : "global"), race.describe(),
          *lines.begin() + " " + *lines.rbegin()};
}

void log_launch(const Kernel* kernel) {
  if (stopped_test) return;
  const std::string& obstacle = reason_for_giving_up();
  if (!obstacle.empty()) stopped_test = running_test();
  std::set<std::pair<uint32_t, uint32_t>> logged_races;
  for (const Race& race : take_races()) {
    if (logged_races.insert({race.earlier.code, race.later.code}).second)
      append(Kind::kFault, kernel, report_of(race));
  }
  if (const std::optional<Report> fault = std::exchange(fault_of_launch, std::nullopt)) {
    append(Kind::kFault, kernel, *fault);
  } else {
    append(obstacle.empty() ? Kind::kRan : Kind::kNotSupported, kernel, {obstacle, ""});
  }
  if (const std::string remark = take_remark(); !remark.empty())
    append(Kind::kRemark, kernel, {remark, ""});
}

// A program that has fetched the error knows that its kernel did not run, and may have meant that.
void log_unnoticed_refusal() {
  const std::string reason = take_unfetched_error();
  if (!reason.empty()) append(Kind::kRefused, last_refused, {reason, ""});
}

void log_refusal(const Kernel& kernel, const char* reason) {
  append(Kind::kRemark, &kernel, {fmt::format("CUDA refused a launch: {}.", reason), ""});
  // Registered this late, it runs before the variables that it needs are destroyed.
  if (std::exchange(last_refused, &kernel) == nullptr) std::atexit(log_unnoticed_refusal);
}

[[maybe_unused]] const bool is_watching = [] {
  log_path = variable(exec_log::kPathVariable);
  configure(
      {.schedule_seed = std::strtoull(variable(exec_log::kSeedVariable).c_str(), nullptr, 10)});
  set_fault_handler(end_launch_at_fault);
  observe_launches({resume_in_new_test, log_launch, log_refusal});
  races::list_shared_races();
  // A program may end without a wait for its last launch.
  do_work_at_once();
  return true;
}();

}  // namespace
}  // namespace kvassay::emulator::ptx
