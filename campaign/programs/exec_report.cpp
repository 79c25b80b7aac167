#include "campaign/programs/exec_report.h"

#include <fmt/format.h>

#include <boost/core/demangle.hpp>
#include <vector>

#include "support/exec_log.h"
#include "support/text.h"

namespace kvassay::campaign {
namespace {

namespace exec_log = support::exec_log;

// Returns a kernel's name as the source has it, without template arguments or parameters.
std::string plain_name(std::string_view symbol) {
  std::string name(symbol);
  if (!name.starts_with("_Z")) return name;
  name = boost::core::demangle(name.c_str());
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  for (size_t at = 0; (at = name.find(kAnonymous)) != std::string::npos;)
    name.erase(at, kAnonymous.size());
  const size_t start = name.starts_with("void ") ? name.find(' ') + 1 : 0;
  return name.substr(start, name.find_first_of("<(") - start);
}

std::string describe_tests(const std::set<std::string>& tests) {
  if (tests.empty()) return "";
  return fmt::format(
      "    during {}{}\n", *tests.begin(),
      tests.size() > 1 ? ", and " + support::counted(std::ssize(tests) - 1, "other test") : "");
}

}  // namespace

ExecReport::ExecReport(std::string_view log, std::string failure) : failure_(std::move(failure)) {
  for (const std::string_view record : support::split(log, exec_log::kAfterRecord)) {
    std::vector<std::string_view> fields = support::split(record, exec_log::kBetweenFields);
    if (fields.empty() || fields.front().empty()) continue;
    fields.resize(6);
    const auto kind = static_cast<exec_log::Kind>(fields[0].front());
    const std::string kernel = plain_name(fields[1]);
    const std::string title(fields[3]);
    if (kind == exec_log::Kind::kRemark) {
      std::set<std::string>& tests = remarks_[fmt::format("{}: {}", kernel, title)];
      if (!fields[2].empty()) tests.emplace(fields[2]);
    } else if (kind == exec_log::Kind::kRefused) {
      obstacles_.emplace(kernel, "CUDA refused its launch, and the program went on: " + title);
    } else if (kind == exec_log::Kind::kNotSupported) {
      obstacles_.emplace(kernel.empty() ? "a launch" : kernel,
                         "the PTX machine does not support " + title);
    } else {
      kernels_.insert(kernel);
    }
    if (kind != exec_log::Kind::kFault) continue;
    const std::pair key{fmt::format("{}: {}", kernel, title), std::string(fields[4])};
    Fault& fault = faults_.try_emplace(key, Fault{std::string(fields[5]), {}}).first->second;
    if (!fields[2].empty()) fault.tests.emplace(fields[2]);
  }
}

RunVerdict ExecReport::verdict() const {
  Evidence evidence{.tested = kernels_};
  for (const auto& [key, fault] : faults_) evidence.faults.push_back({key.first});
  for (const auto& [kernel, why] : obstacles_) evidence.untested.push_back({kernel, why});
  if (!failure_.empty()) evidence.untested.push_back({"the rest of the command", failure_});
  if (kernels_.empty() && obstacles_.empty() && remarks_.empty()) {
    evidence.untested.push_back({"any kernel",
                                 "none was launched through Triton or through a shared CUDA "
                                 "runtime; `kvassay build --program` makes a program that does"});
  }
  if (kernels_.empty() && evidence.untested.empty())
    evidence.untested.push_back({"any kernel", "CUDA refused every launch"});
  return reach_verdict(evidence);
}

std::string ExecReport::to_text(uint64_t seed) const {
  const RunVerdict reached = verdict();
  std::string text =
      fmt::format("\nkvassay: {} ran on the PTX machine, not on a GPU, with --seed {}.\n{}",
                  support::counted(std::ssize(kernels_), "kernel"), seed, reached.untested_text());
  if (!failure_.empty() && !remarks_.empty()) {
    text += "These may explain why the command failed:\n";
    for (const auto& [remark, tests] : remarks_)
      text += support::indented(remark, 2) + describe_tests(tests);
  }
  if (faults_.empty()) {
    return text + (reached.status == ExitStatus::kAllWell
                       ? "No memory fault, race or deadlock was found.\n"
                       : "Incomplete: no fault was found, but the run does not pass.\n");
  }
  text += support::counted(std::ssize(faults_), "fault") + ":\n";
  for (const auto& [key, fault] : faults_) {
    text += fmt::format("\n  {}\n", key.first);
    for (const std::string_view line : support::split(fault.details, '\n')) {
      const size_t start = line.find_first_not_of(' ');
      if (start != std::string_view::npos) text += fmt::format("    {}\n", line.substr(start));
    }
    text += describe_tests(fault.tests);
  }
  return text;
}

}  // namespace kvassay::campaign
