#include "cli/program.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>

#include "cli/exit_status.h"

namespace kvassay::cli {

int run_program(Words command, std::string_view remedy) {
  std::vector<char*> arguments(command.size() + 1);
  std::ranges::transform(command, arguments.begin(), [](std::string& word) { return word.data(); });
  const auto fail = [&](int error) {
    throw CannotRun(fmt::format("cannot run {}: {}. {}", command[0], std::strerror(error), remedy));
  };
  std::array<int, 2> ends{};  // Carries the error of an exec that fails.
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail(errno);
  const FileDescriptor reader(ends[0], "pipe2");
  const pid_t child = fork();
  int error = child < 0 ? errno : 0;
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execvp(arguments[0], arguments.data());
    error = errno;
    _exit(write(ends[1], &error, sizeof(error)) > 0 ? 1 : 2);
  }
  close(ends[1]);
  if (child < 0) fail(error);
  const bool has_failed = read(reader.get(), &error, sizeof(error)) > 0;
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (has_failed) fail(error);
  return status;
}

}  // namespace kvassay::cli
