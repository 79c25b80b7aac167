// Holds the options with which a user chooses a backend or a plug-in.
#pragma once

#include <cstdint>
#include <string>

namespace kvassay::campaign {

// If `plugin` is set, `name` is the backend on which the plug-in must run.
struct BackendChoice {
  std::string name = {};
  std::string plugin = {};
  std::string gpu = {};            // If set, the workers' CUDA_VISIBLE_DEVICES.
  int64_t worker_memory = 0;       // If set, replaces the default of Launcher::worker_memory.
  std::string ptx_arch = {};       // If set, the GPU that the PTX machine emulates.
  bool may_emulate_plugin = true;  // If there is no GPU, a GPU plug-in may run on the PTX machine.
};

}  // namespace kvassay::campaign
