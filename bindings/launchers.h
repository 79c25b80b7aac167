// The one table from an op's name to its kernels. It is compiled for the emulator and for a GPU.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/allocator.h"
#include "core/named_call.h"
#include "optimized/launch_options.h"

namespace kvassay::bindings {

struct Launched {
  std::string_view variant = {};
  std::vector<ReturnedTensor> returned = {};
};

// Both functions bind the call's arguments, and throw WrongCall if that fails.
struct Launcher {
  std::string_view op;
  Launched (*launch)(const NamedCall& call, const LaunchOptions& options, Allocator& allocator);
  int64_t (*workspace_bytes)(const NamedCall& call, std::string_view variant);
};

const Launcher& launcher_of(std::string_view op);  // Throws WrongCall.

}  // namespace kvassay::bindings
