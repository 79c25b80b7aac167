#pragma once

#include <sys/types.h>

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cli/file_descriptor.h"
#include "fuzz/channel.h"

namespace kvassay::cli {

using Seconds = std::chrono::duration<double>;
using Words = std::vector<std::string>;

class ForkServer;

// How a worker is started: by the server if there is one, and else by the command.
struct Launcher {
  Words command;
  std::shared_ptr<ForkServer> server = {};
};

// A worker program that is running, or was. It dies with this object, and with the thread that
// made it.
class WorkerProcess {
 public:
  // The worker finds `shared_file` at fuzz::kStateFile.
  explicit WorkerProcess(const Launcher& launcher, int shared_file = -1);
  ~WorkerProcess();
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;

  fuzz::Channel channel() const { return fuzz::Channel(socket_.get()); }

  // Waits for a worker that is on its way out, and kills one that takes long. Gives waitpid()'s
  // status.
  int finish();
  // Ends a worker that hangs, after giving it the chance to print its stack.
  void abort();
  // The end of what it has printed.
  std::string output() const;

 private:
  WorkerProcess(const Launcher& launcher, int shared_file,
                std::pair<FileDescriptor, FileDescriptor> sockets);

  FileDescriptor socket_;
  FileDescriptor output_;
  pid_t pid_;
  std::optional<int> status_;
};

}  // namespace kvassay::cli
