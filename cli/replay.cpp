#include "cli/replay.h"

#include <fmt/format.h>

#include <atomic>
#include <future>
#include <map>
#include <mutex>

#include "cli/case_paths.h"
#include "cli/case_runner.h"
#include "cli/sanitizer.h"
#include "cli/text.h"
#include "harness/cases/file_error.h"
#include "harness/cases/text_file.h"

namespace kvassay::cli {
namespace {

using Status = harness::Verdict::Status;

using Paths = std::span<const std::filesystem::path>;

class Replayer {
 public:
  Replayer(const Backend& backend, const ReplayOptions& options)
      : options_(options),
        runner_(backend,
                {.max_memory = options.max_memory,
                 .exact_allocations = options.exact_allocations || !options.sanitizer.empty(),
                 .every_variant = options.every_variant}) {}

  std::vector<fuzz::Reply> run(Paths paths) {
    return options_.sanitizer.empty() ? run_plainly(paths) : run_sanitized(paths);
  }

 private:
  fuzz::Reply run_file(const std::filesystem::path& path) {
    try {
      return runner_.run({harness::read_file(path)}, Seconds(options_.timeout));
    } catch (const harness::FileError& error) {
      return {.unreadable = error.what()};
    }
  }

  std::vector<fuzz::Reply> run_plainly(Paths paths) {
    std::vector<fuzz::Reply> replies;
    for (const std::filesystem::path& path : paths) {
      harness::Verdict& verdict = replies.emplace_back(run_file(path)).verdict;
      if (verdict.status == Status::kFailed && options_.verbose)
        verdict.fault.details += "\n" + runner_.stop();
    }
    return replies;
  }

  // The tool's reports are complete only when its worker exits, and it takes seconds to start. So
  // many cases share a worker, and are halved until a report has one case to blame.
  std::vector<fuzz::Reply> run_sanitized(Paths paths) {
    std::vector<fuzz::Reply> replies;
    bool has_failed = false;
    while (replies.size() < paths.size() && !has_failed) {
      has_failed =
          replies.emplace_back(run_file(paths[replies.size()])).verdict.status == Status::kFailed;
    }
    const std::optional<harness::Fault> report =
        find_sanitizer_report(runner_.stop(), options_.sanitizer);
    if (report && paths.size() == 1) return {{{Status::kFailed, *report}}};
    if (paths.size() == 1 || (!report && !has_failed)) return replies;
    replies = run_sanitized(paths.first(paths.size() / 2));
    std::ranges::move(run_sanitized(paths.subspan(paths.size() / 2)), std::back_inserter(replies));
    return replies;
  }

  const ReplayOptions& options_;
  CaseRunner runner_;
};

// Prints the results in the order of the files, whichever order they come in.
class Report {
 public:
  Report(const std::vector<std::filesystem::path>& cases, bool verbose)
      : cases_(cases), verbose_(verbose) {}

  void add(size_t index, fuzz::Reply reply) {
    const std::scoped_lock lock(mutex_);
    waiting_.emplace(index, std::move(reply));
    for (; waiting_.contains(next_); ++next_) {
      show(cases_[next_].string(), waiting_.extract(next_).mapped());
    }
  }

  ExitStatus finish() {
    if (unreadable_ > 0) print(counted(unreadable_, "file") + " could not be read\n");
    print(fmt::format("{} passed, {} failed, {} skipped\n", counts_[Status::kPassed],
                      counts_[Status::kFailed], counts_[Status::kSkipped] + unreadable_));
    if (counts_[Status::kFailed] > 0) return ExitStatus::kFoundSomething;
    return counts_[Status::kPassed] > 0 && unreadable_ == 0 ? ExitStatus::kAllWell
                                                            : ExitStatus::kCouldNotRun;
  }

 private:
  void show(const std::string& path, const fuzz::Reply& reply) {
    if (!reply.unreadable.empty()) {
      ++unreadable_;
      return print(fmt::format("kvassay: {}: {}\n", path, reply.unreadable), stderr);
    }
    const harness::Verdict& verdict = reply.verdict;
    ++counts_[verdict.status];
    if (verdict.status != Status::kPassed) {
      print(fmt::format("{} {}: {}\n{}", verdict.status == Status::kFailed ? "FAIL" : "SKIP", path,
                        verdict.fault.what, indented(verdict.fault.details, 4)));
    } else if (verbose_) {
      const std::string& how = verdict.rule.empty() ? verdict.variant : verdict.rule;
      print(fmt::format("PASS {}{}\n", path, how.empty() ? "" : " (" + how + ")"));
    }
  }

  const std::vector<std::filesystem::path>& cases_;
  bool verbose_;
  std::mutex mutex_;
  std::map<size_t, fuzz::Reply> waiting_;
  size_t next_ = 0;
  std::map<Status, int64_t> counts_;
  int64_t unreadable_ = 0;
};

}  // namespace

ExitStatus replay(const ReplayOptions& options) {
  const std::vector<std::filesystem::path> cases = find_cases(options.paths);
  const bool is_sanitized = !options.sanitizer.empty();
  Backend backend = open_backend(is_sanitized && options.backend.name.empty()
                                     ? BackendChoice{"cuda", options.backend.plugin}
                                     : options.backend);
  if (is_sanitized) backend = under_sanitizer(backend, options.sanitizer);
  const size_t batch = is_sanitized ? 64 : 1;
  print(fmt::format("Replaying {} on {} ({})\n", counted(std::ssize(cases), "case"), backend.name,
                    backend.device));

  Report report(cases, options.verbose);
  std::atomic<size_t> next = 0;
  std::vector<std::future<void>> jobs(job_count(backend, options.jobs));
  for (std::future<void>& job : jobs) {
    job = std::async(std::launch::async, [&] {
      Replayer replayer(backend, options);
      for (size_t first = next.fetch_add(batch); first < cases.size();
           first = next.fetch_add(batch)) {
        size_t index = first;
        for (fuzz::Reply& reply :
             replayer.run(Paths(cases).subspan(first, std::min(batch, cases.size() - first))))
          report.add(index++, std::move(reply));
      }
    });
  }
  for (std::future<void>& job : jobs) job.get();
  return report.finish();
}

}  // namespace kvassay::cli
