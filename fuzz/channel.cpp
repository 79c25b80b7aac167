#include "fuzz/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <vector>

namespace kvassay::fuzz {
namespace {

// `move` sends or receives from an offset on, and returns how many bytes it did.
bool transfer(size_t bytes, const auto& move) {
  for (size_t done = 0; done < bytes;) {
    const ssize_t moved = move(done);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) return false;
    done += moved;
  }
  return true;
}

bool send_all(int socket, const void* data, size_t bytes) {
  return transfer(bytes, [&](size_t done) {
    return ::send(socket, static_cast<const char*>(data) + done, bytes - done, MSG_NOSIGNAL);
  });
}

bool receive_all(int socket, void* data, size_t bytes) {
  return transfer(bytes, [&](size_t done) {
    return recv(socket, static_cast<char*>(data) + done, bytes - done, 0);
  });
}

// A message of one byte, with room for files beside it.
struct FileMessage {
  explicit FileMessage(size_t files) : control(CMSG_SPACE(files * sizeof(int))) {}

  char byte = 0;
  iovec data{&byte, 1};
  std::vector<char> control;
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = control.size()};
};

}  // namespace

bool Channel::send(std::string_view message) const {
  const uint64_t bytes = message.size();
  return send_all(socket_, &bytes, sizeof(bytes)) &&
         send_all(socket_, message.data(), message.size());
}

bool Channel::send_files(std::span<const int> files) const {
  FileMessage sent(files.size());
  cmsghdr* header = CMSG_FIRSTHDR(&sent.message);
  *header = {
      .cmsg_len = CMSG_LEN(files.size_bytes()), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(CMSG_DATA(header), files.data(), files.size_bytes());
  return transfer(1, [&](size_t) { return sendmsg(socket_, &sent.message, MSG_NOSIGNAL); });
}

int Channel::receive_file() const {
  FileMessage received(1);
  int file = -1;
  if (!transfer(1, [&](size_t) { return recvmsg(socket_, &received.message, MSG_CMSG_CLOEXEC); }))
    return file;
  if (const cmsghdr* header = CMSG_FIRSTHDR(&received.message))
    std::memcpy(&file, CMSG_DATA(header), sizeof(file));
  return file;
}

std::optional<std::string> Channel::receive() const {
  uint64_t bytes = 0;
  if (!receive_all(socket_, &bytes, sizeof(bytes))) return std::nullopt;
  std::string message(bytes, '\0');
  if (!receive_all(socket_, message.data(), bytes)) return std::nullopt;
  return message;
}

bool Channel::is_readable_within(std::chrono::duration<double> time) const {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + time;
  do {
    const std::chrono::duration<double, std::milli> left = deadline - Clock::now();
    pollfd request{.fd = socket_, .events = POLLIN};
    if (poll(&request, 1, static_cast<int>(std::clamp(left.count(), 0.0, 1000.0))) > 0) return true;
  } while (Clock::now() < deadline);
  return false;
}

}  // namespace kvassay::fuzz
