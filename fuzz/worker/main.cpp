// A worker: the only kind of process that loads a kernel. See fuzz/protocol.h.
#include <charconv>
#include <cstdio>
#include <string_view>

#include "fuzz/worker/jobs.h"
#include "ops/built_in.h"

// The arguments are [PLUGIN] SOCKET.
int main(int argc, char** argv) {
  using namespace kvassay::fuzz;
  const std::string_view argument = argc == 2 || argc == 3 ? argv[argc - 1] : "";
  int socket = -1;
  if (std::from_chars(argument.begin(), argument.end(), socket).ec != std::errc()) {
    std::fputs("This program is started by kvassay. Run that instead.\n", stderr);
    return 2;
  }
  kvassay::ops::register_built_in_ops();
  serve(Channel(socket), [&] { return make_backend(argc == 3 ? argv[1] : ""); });
}
