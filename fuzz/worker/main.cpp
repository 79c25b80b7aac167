// A worker: the only kind of process that loads a kernel. See fuzz/protocol.h.
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <string_view>

#include "fuzz/worker/jobs.h"

namespace kvassay::fuzz {
namespace {

void serve(const Channel& channel) {
  std::unique_ptr<harness::Backend> backend;
  try {
    backend = make_backend();
  } catch (const std::exception& error) {
    channel.send(encode(Greeting{false, error.what()}));
    return;
  }
  channel.send(encode(Greeting{true, backend->device()}));
  const std::optional<std::string> message = channel.receive();
  if (!message) return;
  const auto job = decode<Job>(*message);
  (job.is_fuzzing ? fuzz_until_stopped : replay_cases)(job, *backend, channel);
}

}  // namespace
}  // namespace kvassay::fuzz

int main(int argc, char** argv) {
  const std::string_view argument = argc == 2 ? argv[1] : "";
  int socket = -1;
  if (std::from_chars(argument.begin(), argument.end(), socket).ec != std::errc()) {
    std::fputs("This program is started by kvassay. Run that instead.\n", stderr);
    return 2;
  }
  kvassay::fuzz::serve(kvassay::fuzz::Channel(socket));
}
