#include "campaign/workers/fork_server.h"

#include <vector>

#include "support/cannot_run.h"
#include "support/text.h"

namespace kvassay::campaign {

ForkServer::ForkServer(const Launcher& launcher) : process_(launcher) {}

pid_t ForkServer::spawn(int socket, int output, int shared_file) {
  const std::scoped_lock lock(mutex_);
  // The server sends a message when its import has finished.
  while (!has_started_) {
    has_started_ = process_.has_started_within(support::Seconds(0.05));
    if (has_started_) process_.channel().receive();
  }
  std::vector<int> files{socket, output};
  if (shared_file >= 0) files.push_back(shared_file);
  const std::optional<std::string> reply =
      process_.channel().send_files(files) ? process_.channel().receive() : std::nullopt;
  if (!reply)
    throw support::CannotRun("Python cannot start a worker:\n" +
                             support::indented(process_.output(), 2));
  return std::stoi(*reply);
}

}  // namespace kvassay::campaign
