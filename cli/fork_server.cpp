#include "cli/fork_server.h"

#include <sys/prctl.h>

#include <vector>

#include "cli/exit_status.h"
#include "cli/text.h"

namespace kvassay::cli {

ForkServer::ForkServer(const Words& command) : process_({command}) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
}

pid_t ForkServer::spawn(int socket, int output, int shared_file) {
  const std::scoped_lock lock(mutex_);
  std::vector<int> files{socket, output};
  if (shared_file >= 0) files.push_back(shared_file);
  const std::optional<std::string> reply =
      process_.channel().send_files(files) ? process_.channel().receive() : std::nullopt;
  if (!reply) throw CannotRun("Python cannot start a worker:\n" + indented(process_.output(), 2));
  return std::stoi(*reply);
}

}  // namespace kvassay::cli
