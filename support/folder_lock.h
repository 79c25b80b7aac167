// Keeps two runs of kvassay from writing to the same folder at once.
#pragma once

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>

#include <cstring>
#include <filesystem>
#include <thread>

#include "support/cannot_run.h"
#include "support/deadline.h"
#include "support/file_descriptor.h"

namespace kvassay::support {

// Creates the folder if necessary. The system releases the lock when the process ends, however it
// ends.
class FolderLock {
 public:
  // Throws CannotRun if another run still holds the lock after `patience`.
  FolderLock(const std::filesystem::path& folder, Seconds patience) : file_(open_in(folder)) {
    const Clock::time_point start = Clock::now();
    while (flock(file_.get(), LOCK_EX | LOCK_NB) != 0) {
      if (errno != EWOULDBLOCK && errno != EINTR) fail(folder, "lock", errno);
      if (Clock::now() - start > patience)
        throw CannotRun(folder.string() + ": another run of kvassay is writing there");
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
  }

 private:
  [[noreturn]] static void fail(const std::filesystem::path& folder, const char* verb, int error) {
    throw CannotRun(fmt::format("cannot {} {}: {}", verb, folder.string(), std::strerror(error)));
  }

  static FileDescriptor open_in(const std::filesystem::path& folder) {
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    if (error) fail(folder, "make the folder", error.value());
    const int file = open((folder / ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (file < 0) fail(folder, "write to", errno);
    return {file, "open"};
  }

  FileDescriptor file_;
};

}  // namespace kvassay::support
