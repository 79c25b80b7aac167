#include "fuzz/worker/c_plugin.h"
#include "fuzz/worker/jobs.h"

namespace kvassay::fuzz {

std::unique_ptr<harness::Backend> make_backend(const std::string& plugin) {
  if (plugin.empty()) return harness::make_reference_backend();
  const SharedLibrary library(plugin);
  return make_c_plugin(
      library, library.is_for_gpu() ? harness::make_gpu_memory() : harness::make_host_memory());
}

}  // namespace kvassay::fuzz
