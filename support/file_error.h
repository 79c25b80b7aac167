// The exception for a file that cannot be read, written or understood.
#pragma once

#include <stdexcept>
#include <string>

namespace kvassay::support {

// The message does not name the file. A caller that knows the name puts it in front.
class FileError : public std::runtime_error {
 public:
  explicit FileError(const std::string& cause) : std::runtime_error(cause) {}
  FileError(const std::string& key, const std::string& cause)
      : std::runtime_error(key.empty() ? cause : key + ": " + cause) {}
};

}  // namespace kvassay::support
