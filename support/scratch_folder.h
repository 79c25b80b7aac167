// Makes a temporary folder, and removes it with all its files afterwards.
#pragma once

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <string>

#include "support/cannot_run.h"

namespace kvassay::support {

// A new hidden folder in `parent`, which lasts as long as this object.
class ScratchFolder {
 public:
  explicit ScratchFolder(const std::filesystem::path& parent)
      : path_(std::filesystem::absolute(parent / ".scratch-XXXXXX")) {
    if (mkdtemp(path_.data()) == nullptr) throw CannotRun(path_ + ": " + std::strerror(errno));
  }
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace kvassay::support
