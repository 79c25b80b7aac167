#include "cli/worker_process.h"
#include "cli/fork_server.h"
#include "fuzz/protocol.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <thread>

namespace kvassay::cli {
namespace {

std::pair<FileDescriptor, FileDescriptor> make_sockets() {
  std::array<int, 2> ends{-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  return {FileDescriptor(ends[0], "socketpair"), FileDescriptor(ends[1], "socketpair")};
}

pid_t spawn(const Words& command, int socket, int shared_file, int output) {
  Words words = command;
  // Out of the way of the state file.
  const FileDescriptor moved(fcntl(socket, F_DUPFD_CLOEXEC, fuzz::kStateFile + 1), "fcntl");
  words.push_back(std::to_string(moved.get()));
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "fork");
  if (child > 0) return child;

  // Other threads may hold locks, so only system calls are safe from here on.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  setpgid(0, 0);  // Or Ctrl-C would end it, and look like a crash.
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  fcntl(moved.get(), F_SETFD, 0);
  if (shared_file >= 0) fcntl(dup2(shared_file, fuzz::kStateFile), F_SETFD, 0);
  execvp(arguments[0], arguments.data());
  _exit(127);
}

}  // namespace

WorkerProcess::WorkerProcess(const Launcher& launcher, int shared_file)
    : WorkerProcess(launcher, shared_file, make_sockets()) {}

WorkerProcess::WorkerProcess(const Launcher& launcher, int shared_file,
                             std::pair<FileDescriptor, FileDescriptor> sockets)
    : socket_(std::move(sockets.first)),
      output_(memfd_create("worker-output", MFD_CLOEXEC), "memfd_create"),
      pid_(launcher.server
               ? launcher.server->spawn(sockets.second.get(), output_.get(), shared_file)
               : spawn(launcher.command, sockets.second.get(), shared_file, output_.get())) {}

WorkerProcess::~WorkerProcess() {
  if (status_) return;
  kill(-pid_, SIGKILL);
  kill(pid_, SIGKILL);
  finish();
}

int WorkerProcess::finish() {
  if (status_) return *status_;
  shutdown(socket_.get(), SHUT_WR);
  const auto deadline = std::chrono::steady_clock::now() + Seconds(20);
  int status = 0;
  while (waitpid(pid_, &status, WNOHANG) == 0) {
    if (std::chrono::steady_clock::now() > deadline) kill(-pid_, SIGKILL);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  kill(-pid_, SIGKILL);  // Whatever a wrapper has left running.
  while (waitpid(-pid_, nullptr, 0) > 0) {
  }
  return status_.emplace(status);
}

void WorkerProcess::abort() {
  if (!status_) kill(pid_, SIGABRT);
  finish();
}

std::string WorkerProcess::output() const {
  constexpr off_t kMostBytes = 1 << 20;
  struct stat file{};
  fstat(output_.get(), &file);
  std::string text(std::min(file.st_size, kMostBytes), '\0');
  const ssize_t bytes =
      pread(output_.get(), text.data(), text.size(), file.st_size - std::ssize(text));
  text.resize(std::max<ssize_t>(bytes, 0));
  return text;
}

}  // namespace kvassay::cli
