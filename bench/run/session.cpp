#include "bench/run/session.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <ctime>
#include <fstream>

#include "bench/run/sampling.h"
#include "harness/judging/run_case.h"
#include "harness/judging/unchecked.h"
#include "harness/memory/host_allocation.h"
#include "harness/specs/work.h"
#include "support/text_file.h"

namespace kvassay::bench {
namespace {

using Status = harness::Verdict::Status;

std::string cpu_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "unknown";
}

}  // namespace

std::string describe(const harness::Fault& fault) {
  const std::string first_detail = fault.details.substr(0, fault.details.find('\n'));
  return first_detail.empty() ? fault.what : fmt::format("{} ({})", fault.what, first_detail);
}

Row measure(const Workload& workload, const std::vector<std::unique_ptr<Subject>>& subjects) {
  harness::Case call = workload.build();
  Row row{workload.name, workload.target, op_of(call).work(call)};
  for (const std::unique_ptr<Subject>& subject : subjects) {
    if (call.declared_op != nullptr && !subject->supports().contains(call.op)) continue;
    // Adapt the case in place, because the harness would otherwise copy it.
    if (const auto support = subject->supports().find(call.op);
        support != subject->supports().end())
      call = support->second.adapted(std::move(call));
    std::vector<Timing> timings;
    const auto time = [&](const harness::Verdict& passed) {
      if (passed.kind != harness::CallKind::kValid)
        throw std::logic_error(workload.name + " is not a valid call");
      for (const Clock& clock : subject->take_clocks()) {
        timings.push_back(sample(subject->name(), clock));
        timings.back().variant = passed.variant;
      }
    };
    harness::Verdict verdict = run_case(call, *subject, harness::Packing::kGuarded, time);
    if (call.declared_op != nullptr) verdict = count_unchecked_as_skipped(std::move(verdict));
    if (verdict.status == Status::kPassed) {
      row.timings.insert(row.timings.end(), timings.begin(), timings.end());
    } else {
      row.omissions.push_back({std::string(subject->name()), describe(verdict.fault),
                               verdict.status == Status::kFailed});
    }
    // The expectation checks that the workload is built right, and once is enough.
    call.expect.reset();
  }
  return row;
}

void Session::run(const std::string& filter, const std::string& out) {
  if (results.plugin.empty()) subjects.insert(subjects.begin(), make_reference_subject());
  harness::reuse_large_allocations();
  results.cpu = cpu_name();
  results.date = fmt::format("{:%F}", fmt::gmtime(std::time(nullptr)));
  results.versions[std::string(kOurs)] = KVASSAY_VERSION;
  std::vector<Workload> workloads =
      results.plugin.empty() ? find_workloads(filter) : find_declared_workloads(filter);
  std::erase_if(workloads,
                [&](const Workload& each) { return each.is_filled_on_gpu() && !measure_large; });
  if (workloads.empty()) throw std::invalid_argument("these workloads need a GPU");
  for (const Workload& workload : workloads) {
    fmt::print(stderr, "[{}/{}] {}\n", results.rows.size() + 1, workloads.size(), workload.name);
    try {
      results.rows.push_back(workload.is_filled_on_gpu() ? measure_large(workload)
                                                         : measure(workload, subjects));
    } catch (const std::bad_alloc&) {
      results.rows.push_back(
          {.workload = workload.name,
           .target = workload.target,
           .omissions = {{"the workload", "there is too little memory", false}}});
    }
    support::write_file(out + ".partial", write_results(results));
  }
}

}  // namespace kvassay::bench
