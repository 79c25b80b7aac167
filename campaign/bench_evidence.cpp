#include "campaign/bench_evidence.h"

#include <fmt/format.h>

#include <algorithm>

namespace kvassay::campaign {
namespace {

bool has_timed(const bench::Row& row, std::string_view subject) {
  return std::ranges::count(row.timings, subject, &bench::Timing::subject) > 0;
}

std::string why_not_timed(const bench::Row& row, std::string_view subject) {
  const auto own = std::ranges::find(row.omissions, subject, &bench::Omission::subject);
  if (own != row.omissions.end()) return own->why;
  return row.omissions.empty() ? "it was not timed" : row.omissions.front().why;
}

}  // namespace

Evidence evidence_of_plugin_run(const bench::Results& results) {
  Evidence evidence;
  for (const bench::Row& row : results.rows) {
    for (const bench::Timing& timing : row.timings)
      evidence.tested.insert(fmt::format("{} of {}", row.workload, timing.subject));
    for (const bench::Omission& omission : row.omissions) {
      const std::string what = fmt::format("{} of {}", row.workload, omission.subject);
      if (omission.has_failed) evidence.faults.push_back({what});
      // A plug-in may have kernels for different sizes, so one kernel need not take every workload.
      const auto has_it = [&](const bench::Row& other) {
        return has_timed(other, omission.subject);
      };
      if (!omission.has_failed &&
          (row.timings.empty() || std::ranges::none_of(results.rows, has_it)))
        evidence.untested.push_back({what, omission.why});
    }
  }
  return evidence;
}

Evidence evidence_of_run(const bench::Results& results, const std::vector<std::string>& workloads,
                         const std::string& named_peer) {
  Evidence evidence{.asked = {workloads.begin(), workloads.end()}};
  const std::string_view subject = results.gpu.empty() ? bench::kReference : bench::kOurs;
  for (const bench::Row& row : results.rows) {
    bool was_checked = has_timed(row, subject);
    for (const bench::Omission& omission : row.omissions) {
      if (!omission.has_failed) continue;
      evidence.faults.push_back({fmt::format("{} of {}", row.workload, omission.subject)});
      was_checked |= omission.subject == subject;
    }
    if (was_checked) {
      evidence.tested.insert(row.workload);
    } else {
      evidence.untested.push_back({row.workload, why_not_timed(row, subject)});
    }
  }
  for (const std::string& workload : workloads) {
    const bool is_absent = std::ranges::count(results.rows, workload, &bench::Row::workload) == 0;
    if (is_absent && results.gpu.empty()) evidence.untested.push_back({workload, "it needs a GPU"});
  }
  const auto has_peer = [&](const bench::Row& row) { return has_timed(row, results.peer); };
  if (!named_peer.empty() && std::ranges::none_of(results.rows, has_peer))
    evidence.untested.push_back({"the peer " + named_peer, "it was timed on no workload"});
  return evidence;
}

Evidence evidence_of_comparison(const bench::Comparison& comparison) {
  Evidence evidence;
  for (const std::string& failure : comparison.failures) evidence.faults.push_back({failure});
  for (const bench::Change& change : comparison.changes) {
    evidence.tested.insert(change.workload);
    if (change.verdict == bench::Change::Verdict::kSlower)
      evidence.faults.push_back(
          {fmt::format("{} of {} is slower", change.workload, change.subject)});
  }
  for (const bench::Comparison::Gap& gap : comparison.gaps)
    evidence.untested.push_back({gap.what, gap.why});
  return evidence;
}

}  // namespace kvassay::campaign
