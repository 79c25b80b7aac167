#include "emulator/source/module.h"
#include "fuzz/worker/c_plugin.h"
#include "fuzz/worker/jobs.h"

namespace kvassay::fuzz {

std::unique_ptr<harness::Backend> make_backend(const std::string& plugin) {
  if (plugin.empty()) return harness::make_device_backend();
  const SharedLibrary library(plugin);
  emulator::use_kernels_of(library.handle());
  return make_c_plugin(library, harness::make_emulator_memory(library.is_for_gpu()));
}

}  // namespace kvassay::fuzz
