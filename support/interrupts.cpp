#include "support/interrupts.h"

#include <semaphore.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <mutex>
#include <thread>

#include "support/process_tree.h"

namespace kvassay::support {
namespace {

constexpr std::array kInterrupts{SIGHUP, SIGINT, SIGTERM};

std::atomic<bool> catches_first = false;
std::atomic<std::time_t> interrupted_at = 0;
std::atomic<int> ending_signal = 0;
sem_t must_end;

// The children that the command had before it started any, such as the `tee` of `> >(tee log)`.
const std::vector<pid_t>& inherited_children() {
  static const auto* const children = new std::vector(children_of(getpid()));
  return *children;
}

// The command adopts orphans, so it has no descendant left once it has no child.
void kill_descendants() {
  using namespace std::chrono_literals;
  // A faulty GPU driver can keep a killed process alive for ever.
  for (const auto give_up = std::chrono::steady_clock::now() + 5s;
       std::chrono::steady_clock::now() < give_up; std::this_thread::sleep_for(1ms)) {
    std::vector<pid_t> children = children_of(getpid());
    std::erase_if(children,
                  [](pid_t child) { return std::ranges::count(inherited_children(), child) > 0; });
    if (children.empty()) return;
    for (const pid_t child : children) {
      kill_process_tree(child);
      waitpid(child, nullptr, WNOHANG);
    }
  }
}

// Runs on a thread of its own, because a signal handler may not allocate memory.
void end_when_told() {
  while (sem_wait(&must_end) != 0) {
  }
  kill_descendants();
  // A shell stops its script only if the command has died of the signal.
  std::signal(ending_signal, SIG_DFL);
  std::raise(ending_signal);
  std::_Exit(128 + ending_signal);  // The first process of a container survives the signal.
}

void handle_interrupt(int signal) {
  const std::time_t now = std::time(nullptr);
  if (interrupted_at == 0) interrupted_at = now;
  // Ignore a signal that closely follows the first, since timeout(1) sends two.
  if (catches_first && now <= interrupted_at + 1) return;
  ending_signal = signal;
  sem_post(&must_end);
}

}  // namespace

void end_children_on_interrupt() {
  static std::once_flag once;
  std::call_once(once, [] {
    inherited_children();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    sem_init(&must_end, 0, 0);
    std::thread(end_when_told).detach();
    std::atexit([] {
      halt_if_ending();
      if (was_interrupted()) kill_descendants();
    });
    // A signal that the caller ignores, as nohup does a hangup, stays ignored.
    for (const int signal : kInterrupts) {
      if (std::signal(signal, handle_interrupt) == SIG_IGN) std::signal(signal, SIG_IGN);
    }
  });
}

void catch_interrupts() {
  catches_first = true;
  end_children_on_interrupt();
  std::signal(SIGPIPE, SIG_IGN);  // Ctrl-C also ends whatever reads the output.
  // Catch these even in a script's background job, for which the shell ignores SIGINT.
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, handle_interrupt);
}

bool was_interrupted() { return interrupted_at != 0; }

void halt_if_ending() {
  while (ending_signal != 0) pause();
}

}  // namespace kvassay::support
