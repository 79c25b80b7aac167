#include "campaign/workers/worker_process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/socket.h>

#include <array>
#include <csignal>

#include "campaign/workers/crash_report.h"
#include "campaign/workers/fork_server.h"
#include "campaign/workers/reference_skips.h"
#include "support/cannot_run.h"
#include "support/text.h"

namespace kvassay::campaign {
namespace {

std::pair<support::FileDescriptor, support::FileDescriptor> make_sockets() {
  std::array<int, 2> ends{-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  return {support::FileDescriptor(ends[0], "socketpair"),
          support::FileDescriptor(ends[1], "socketpair")};
}

pid_t spawn_worker(const Launcher& launcher, int socket, int output, int shared_file) {
  // Move the socket's descriptor above kStateFile, so that the two cannot collide.
  const support::FileDescriptor moved(fcntl(socket, F_DUPFD_CLOEXEC, fuzz::kStateFile + 1),
                                      "fcntl");
  support::Words command = launcher.command;
  command.push_back(std::to_string(moved.get()));
  return support::spawn_apart(std::move(command), {launcher.environment}, output, [&] {
    fcntl(moved.get(), F_SETFD, 0);
    if (shared_file >= 0) fcntl(dup2(shared_file, fuzz::kStateFile), F_SETFD, 0);
  });
}

}  // namespace

WorkerProcess::WorkerProcess(const Launcher& launcher, int shared_file)
    : WorkerProcess(launcher, shared_file, make_sockets()) {}

WorkerProcess::WorkerProcess(const Launcher& launcher, int shared_file,
                             std::pair<support::FileDescriptor, support::FileDescriptor> sockets)
    : socket_(std::move(sockets.first)),
      process_([&](int output) {
        const int socket = sockets.second.get();
        return launcher.server ? launcher.server->spawn(socket, output, shared_file)
                               : spawn_worker(launcher, socket, output, shared_file);
      }),
      watch_(process_.pid(), launcher.worker_memory) {}

bool WorkerProcess::has_started_within(support::Seconds time) {
  if (channel().is_readable_within(time)) return true;
  process_.has_ended();  // Kills any fork of a dead worker, which would keep the socket open.
  const support::Seconds waited = support::Clock::now() - started_;
  if (support::was_interrupted() && waited > support::kPatienceAfterInterrupt)
    throw support::CannotRun("the command was interrupted while a worker was starting");
  if (waited > kStartUpTime)
    throw support::CannotRun(
        fmt::format("a worker has not started after {:g} s", kStartUpTime.count()));
  if (const std::optional<MemoryExcess> excess = watch_.find_memory_excess()) {
    throw support::CannotRun(
        fmt::format("a worker took more than {} of memory while it was starting; --worker-memory "
                    "raises that limit",
                    support::in_mebibytes(excess->allowed)));
  }
  return false;
}

void WorkerProcess::send_job(const fuzz::Job& job) {
  watch_.note_loaded(job.max_memory);
  channel().send_files(std::array{watch_.activity_file()});
  channel().send(encode(job));
}

std::optional<harness::Verdict> WorkerProcess::enforce_time_and_memory(int64_t case_number,
                                                                       const Timeouts& timeouts) {
  using Status = harness::Verdict::Status;
  // This also kills any fork of a dead worker, which would keep the socket open and hide the death.
  if (process_.has_ended() && channel().is_readable_within(support::Seconds(1)))
    return std::nullopt;
  watch_.look(case_number);
  if (const std::optional<MemoryExcess> excess = watch_.find_memory_excess()) {
    if (!excess->is_kernels_fault) return skip_case(std::string(kReferenceTooLarge));
    end_with(SIGKILL);  // It would go on allocating while it printed its stack.
    return harness::Verdict{Status::kFailed, describe_memory_excess(*excess)};
  }
  if (support::was_interrupted() && watch_.time_on_step() > support::kPatienceAfterInterrupt)
    return skip_case("the command was interrupted");
  if (!watch_.is_past(timeouts)) return std::nullopt;
  if (!watch_.is_in_kernel()) return skip_case(std::string(kReferenceTooSlow));
  end_with(SIGABRT);
  return harness::Verdict{Status::kFailed, describe_hang(timeouts.kernel, output())};
}

std::optional<harness::Fault> WorkerProcess::find_leak() {
  const std::optional<MemoryExcess> excess = watch_.find_memory_excess(/*is_idle=*/true);
  if (!excess || !excess->is_kernels_fault) return std::nullopt;
  return describe_memory_excess(*excess);
}

int WorkerProcess::finish() {
  shutdown(socket_.get(), SHUT_WR);
  return process_.finish();
}

void WorkerProcess::end_with(int signal) {
  process_.signal(signal);
  finish();
}

harness::Verdict WorkerProcess::skip_case(std::string reason) {
  end_with(SIGKILL);
  return {harness::Verdict::Status::kSkipped, {std::move(reason), ""}};
}

}  // namespace kvassay::campaign
