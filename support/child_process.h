// Starts other programs and waits for them. A child is killed when the thread that started it ends,
// and it cannot read our standard input.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/deadline.h"

namespace kvassay::support {

class CapturedOutput;

using Words = std::vector<std::string>;
using Environment = std::map<std::string, std::string>;

// A program's environment variables and working folder, where they differ from this process's.
struct Surroundings {
  Environment environment = {};
  std::string folder = {};
};

// Starts a program, which the caller must wait for. `prepare` runs between fork and exec, where
// only system calls are safe. Throws CannotRun, with `remedy`, if the program cannot be started.
//
// Unlike the functions below, this one leaves the signal handlers of this process unchanged.
pid_t spawn(Words command, const Surroundings& surroundings, const std::function<void()>& prepare,
            std::string_view remedy = "");

// Runs a program that shares our output, and returns waitpid()'s status. Throws CannotRun, with
// `remedy`, if it cannot be started.
int run_program(Words command, std::string_view remedy, const Surroundings& surroundings = {});

// Starts a program in a process group of its own, printing to the file `output`. Throws CannotRun.
pid_t spawn_apart(Words command, const Surroundings& surroundings, int output,
                  const std::function<void()>& prepare = {});

// A program that runs in a process group of its own. The destructor kills that whole group.
class ChildProcess {
 public:
  explicit ChildProcess(const Words& command, const Surroundings& surroundings = {});
  explicit ChildProcess(const std::function<pid_t(int output)>& start);
  ~ChildProcess();
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;

  // Returns waitpid()'s status, or nothing if the program is still running at the deadline.
  std::optional<int> wait_until(const Deadline& deadline);
  // Gives the program some time to exit, and then kills it.
  int finish();
  // SIGKILL also goes to every process that the program has started.
  void signal(int number) const;
  bool has_ended();
  pid_t pid() const { return pid_; }
  // The start and the end of what it has printed, and any crash report in between.
  std::string output() const;

 private:
  std::unique_ptr<CapturedOutput> output_;
  pid_t pid_;
  std::optional<int> status_;
};

}  // namespace kvassay::support
