#include "support/process_tree.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

namespace kvassay::support {

std::vector<pid_t> children_of(pid_t process) {
  namespace fs = std::filesystem;
  std::vector<pid_t> children;
  std::error_code ended;
  // Each thread lists the children that it has started.
  for (fs::directory_iterator thread(fmt::format("/proc/{}/task", process), ended);
       thread != fs::directory_iterator(); thread.increment(ended)) {
    std::ifstream list(thread->path() / "children");
    for (pid_t child = 0; list >> child;) children.push_back(child);
  }
  return children;
}

std::vector<pid_t> process_tree(pid_t root) {
  std::vector<pid_t> tree{root};
  for (size_t i = 0; i < tree.size(); ++i)
    std::ranges::copy(children_of(tree[i]), std::back_inserter(tree));
  return tree;
}

void kill_process_tree(pid_t root) {
  for (const pid_t process : process_tree(root)) kill(process, SIGKILL);
}

int64_t memory_held_by(pid_t process) {
  std::ifstream status(fmt::format("/proc/{}/status", process));
  int64_t kibibytes = 0;
  for (std::string line; std::getline(status, line);) {
    const auto value = [&] { return std::strtoll(&line[line.find(':') + 1], nullptr, 10); };
    if (line.starts_with("VmRSS:") || line.starts_with("VmSwap:")) kibibytes += value();
    if (line.starts_with("RssFile:")) kibibytes -= value();
  }
  return kibibytes << 10;
}

}  // namespace kvassay::support
