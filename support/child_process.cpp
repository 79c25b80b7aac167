#include "support/child_process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <thread>

#include "support/cannot_run.h"
#include "support/captured_output.h"
#include "support/process_tree.h"

namespace kvassay::support {
namespace {

int reap(pid_t child) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  halt_if_ending();
  return status;
}

// Our own variables, with `changes` made, as NAME=value words.
Words environment_with(const Environment& changes) {
  Words variables;
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    const std::string variable = *entry;
    if (!changes.contains(variable.substr(0, variable.find('=')))) variables.push_back(variable);
  }
  for (const auto& [name, value] : changes) variables.push_back(fmt::format("{}={}", name, value));
  return variables;
}

// As exec takes them, with a null at the end.
std::vector<char*> pointers_to(Words& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

}  // namespace

pid_t spawn(Words command, const Surroundings& surroundings, const std::function<void()>& prepare,
            std::string_view remedy) {
  halt_if_ending();
  Words variables = environment_with(surroundings.environment);
  const std::vector<char*> arguments = pointers_to(command);
  const std::vector<char*> environment = pointers_to(variables);
  const FileDescriptor no_input(open("/dev/null", O_RDONLY | O_CLOEXEC), "/dev/null");
  const auto fail = [&](int error) {
    throw CannotRun(fmt::format("cannot run {}: {}.{}{}", command[0], std::strerror(error),
                                remedy.empty() ? "" : " ", remedy));
  };
  std::array<int, 2> ends{};  // Carries the error of an exec that fails.
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail(errno);
  const FileDescriptor reader(ends[0], "pipe2");
  const pid_t parent = getpid();
  const pid_t child = fork();
  int error = child < 0 ? errno : 0;
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(1);
    prepare();
    dup2(no_input.get(), STDIN_FILENO);
    fcntl(STDIN_FILENO, F_SETFD, 0);  // If ours was closed, `no_input` has taken its number.
    if (surroundings.folder.empty() || chdir(surroundings.folder.c_str()) == 0)
      execvpe(arguments[0], arguments.data(), environment.data());
    error = errno;
    _exit(write(ends[1], &error, sizeof(error)) > 0 ? 1 : 2);
  }
  close(ends[1]);
  if (child < 0) fail(error);
  if (read(reader.get(), &error, sizeof(error)) > 0) {
    reap(child);
    fail(error);
  }
  return child;
}

int run_program(Words command, std::string_view remedy, const Surroundings& surroundings) {
  end_children_on_interrupt();
  return reap(spawn(std::move(command), surroundings, [] {}, remedy));
}

pid_t spawn_apart(Words command, const Surroundings& surroundings, int output,
                  const std::function<void()>& prepare) {
  const auto set_apart = [&] {
    setpgid(0, 0);  // Otherwise Ctrl-C would end the child, which would look like a crash.
    // Slurm and systemd signal every process of a job, whatever its group.
    for (const int number : {SIGHUP, SIGINT, SIGTERM}) signal(number, SIG_IGN);
    const rlimit no_core{0, 0};
    setrlimit(RLIMIT_CORE, &no_core);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    if (prepare) prepare();
  };
  end_children_on_interrupt();
  return spawn(std::move(command), surroundings, set_apart);
}

ChildProcess::ChildProcess(const Words& command, const Surroundings& surroundings)
    : ChildProcess([&](int output) { return spawn_apart(command, surroundings, output); }) {}

ChildProcess::ChildProcess(const std::function<pid_t(int)>& start)
    : output_(std::make_unique<CapturedOutput>()), pid_(start(output_->write_end())) {}

ChildProcess::~ChildProcess() {
  signal(SIGKILL);
  finish();
}

bool ChildProcess::has_ended() {
  int status = 0;
  if (status_ || waitpid(pid_, &status, WNOHANG) == 0) return status_.has_value();
  halt_if_ending();
  kill(-pid_, SIGKILL);  // Ends anything that a wrapper has left running.
  while (waitpid(-pid_, nullptr, 0) > 0) {
  }
  status_ = status;
  return true;
}

std::optional<int> ChildProcess::wait_until(const Deadline& deadline) {
  while (!has_ended() && !deadline.has_passed())
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  return status_;
}

int ChildProcess::finish() {
  const Clock::time_point start = Clock::now();
  while (!has_ended()) {
    const Seconds waited = Clock::now() - start;
    const Seconds patience = was_interrupted() ? kPatienceAfterInterrupt : Seconds(20);
    if (waited > patience) signal(SIGKILL);
    // A faulty GPU driver can keep a killed process alive for ever.
    if (waited > patience + Seconds(10)) status_ = SIGKILL;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return *status_;
}

std::string ChildProcess::output() const { return output_->text(); }

void ChildProcess::signal(int number) const {
  if (status_) return;
  if (number == SIGKILL) return kill_process_tree(pid_);
  kill(pid_, number);
}

}  // namespace kvassay::support
