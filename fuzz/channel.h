// The socket between `kvassay` and one of its workers. A message is its length, then its bytes.
#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace kvassay::fuzz {

class Channel {
 public:
  explicit Channel(int socket) : socket_(socket) {}

  bool send(std::string_view message) const;          // False if the other end is gone.
  std::optional<std::string> receive() const;         // Nothing if it is.
  bool send_files(std::span<const int> files) const;  // With one byte, and no length.
  int receive_file() const;  // The one file of a send_files(), or -1 if the other end is gone.
  // Whether a message, or the end of the stream, arrives in time.
  bool is_readable_within(std::chrono::duration<double> time) const;

 private:
  int socket_;
};

}  // namespace kvassay::fuzz
