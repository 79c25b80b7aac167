#include "tests/support/command.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>
#include <utility>

#include "support/child_process.h"
#include "support/file_descriptor.h"
#include "support/text_file.h"

namespace kvassay::testing {

std::string Finished::last_line() const {
  const std::string text = out.substr(0, out.find_last_not_of('\n') + 1);
  return text.substr(text.rfind('\n') + 1);
}

Command::Command(const Words& words, const Words& environment) {
  Words all{"env"};
  all.insert(all.end(), environment.begin(), environment.end());
  all.insert(all.end(), words.begin(), words.end());
  const auto create = [&](const char* name) {
    return support::FileDescriptor(open(folder_.write(name, "").c_str(), O_WRONLY | O_CLOEXEC),
                                   name);
  };
  const support::FileDescriptor out = create("out");
  const support::FileDescriptor err = create("err");
  pid_ = support::spawn(all, {}, [&] {
    dup2(out.get(), STDOUT_FILENO);
    dup2(err.get(), STDERR_FILENO);
  });
}

Command::~Command() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

bool Command::await_error_text(std::string_view text) {
  for (;;) {
    siginfo_t ended{};
    waitid(P_PID, pid_, &ended, WEXITED | WNOHANG | WNOWAIT);
    if (support::read_file(folder_ / "err").find(text) != std::string::npos) return true;
    if (ended.si_pid != 0) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

Finished Command::wait() {
  int status = 0;
  waitpid(std::exchange(pid_, 0), &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
          support::read_file(folder_ / "out"), support::read_file(folder_ / "err")};
}

Words with_mutant(const std::string& name, const std::string& worker_folder) {
  return {"KVASSAY_WORKER_DIR=" + (bin_dir() / worker_folder).string(), "KVASSAY_MUTANT=" + name};
}

Words kvassay_words(Words arguments) {
  arguments.insert(arguments.begin(), bin_dir() / "kvassay");
  return arguments;
}

Finished kvassay(const Words& arguments, const Words& environment) {
  return Command(kvassay_words(arguments), environment).wait();
}

}  // namespace kvassay::testing
