// The exception for a file that cannot be read, written or understood.
#pragma once

#include <stdexcept>
#include <string>

namespace kvassay::support {

// What is wrong with a file. Whoever knows the file's name puts it in front.
class FileError : public std::runtime_error {
 public:
  explicit FileError(const std::string& cause) : std::runtime_error(cause) {}
  FileError(const std::string& key, const std::string& cause)
      : std::runtime_error(key.empty() ? cause : key + ": " + cause) {}
};

}  // namespace kvassay::support
