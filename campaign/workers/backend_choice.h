// Holds the options with which a user chooses a backend or a plug-in.
#pragma once

#include <cstdint>
#include <string>

namespace kvassay::campaign {

// At most one of `name` and `plugin` is set.
struct BackendChoice {
  std::string name = {};
  std::string plugin = {};
  std::string gpu = {};       // If set, the workers' CUDA_VISIBLE_DEVICES.
  int64_t worker_memory = 0;  // If set, replaces the default of Launcher::worker_memory.
};

}  // namespace kvassay::campaign
