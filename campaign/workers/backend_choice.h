// Holds the options with which a user chooses a backend or a plug-in.
#pragma once

#include <cstdint>
#include <string>

namespace kvassay::campaign {

// Beside a `plugin`, the `name` says where that has to run.
struct BackendChoice {
  std::string name = {};
  std::string plugin = {};
  std::string gpu = {};            // If set, the workers' CUDA_VISIBLE_DEVICES.
  int64_t worker_memory = 0;       // If set, replaces the default of Launcher::worker_memory.
  std::string ptx_arch = {};       // If set, the GPU that the PTX machine plays.
  bool may_emulate_plugin = true;  // One for a GPU then runs on the PTX machine if there is no GPU.
};

}  // namespace kvassay::campaign
