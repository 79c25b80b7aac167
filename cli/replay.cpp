#include "cli/replay.h"

#include <fmt/format.h>

#include <atomic>
#include <future>
#include <map>
#include <mutex>

#include "cli/backends.h"
#include "cli/case_paths.h"
#include "cli/crash_report.h"
#include "cli/text.h"
#include "harness/cases/file_error.h"
#include "harness/cases/text_file.h"

namespace kvassay::cli {
namespace {

using Status = harness::Verdict::Status;

// Runs cases one at a time, and replaces its worker after each failure.
class Runner {
 public:
  Runner(const Backend& backend, const ReplayOptions& options)
      : backend_(backend), options_(options) {}
  ~Runner() {
    if (worker_) worker_->finish();  // A tool that watches the worker reports when that exits.
  }
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  fuzz::Reply run(const std::filesystem::path& path) {
    std::string file;
    try {
      file = harness::read_file(path);
    } catch (const harness::FileError& error) {
      return {.unreadable = error.what()};
    }
    if (!worker_) {
      worker_ = start_worker(backend_, {.max_memory = options_.max_memory,
                                        .exact_allocations = options_.exact_allocations,
                                        .every_variant = options_.every_variant});
    }
    worker_->channel().send(file);
    fuzz::Reply reply = await_reply();
    if (reply.verdict.status == Status::kFailed) {
      worker_->finish();
      if (options_.verbose) reply.verdict.fault.details += "\n" + worker_->output();
      worker_.reset();
    }
    return reply;
  }

 private:
  fuzz::Reply await_reply() {
    const Seconds limit(options_.timeout);
    if (!worker_->channel().is_readable_within(limit)) {
      worker_->abort();
      return {{Status::kFailed, describe_hang(limit, worker_->output())}};
    }
    if (const auto message = worker_->channel().receive())
      return fuzz::decode<fuzz::Reply>(*message);
    const int status = worker_->finish();
    return {{Status::kFailed, describe_death(status, worker_->output())}};
  }

  const Backend& backend_;
  const ReplayOptions& options_;
  std::unique_ptr<WorkerProcess> worker_;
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
  const Backend backend = open_backend(options.backend);
  print(fmt::format("Replaying {} on {} ({})\n", counted(std::ssize(cases), "case"), backend.name,
                    backend.device));

  Report report(cases, options.verbose);
  std::atomic<size_t> next = 0;
  std::vector<std::future<void>> jobs(job_count(backend, options.jobs));
  for (std::future<void>& job : jobs) {
    job = std::async(std::launch::async, [&] {
      Runner runner(backend, options);
      for (size_t index = next++; index < cases.size(); index = next++) {
        report.add(index, runner.run(cases[index]));
      }
    });
  }
  for (std::future<void>& job : jobs) job.get();
  return report.finish();
}

}  // namespace kvassay::cli
