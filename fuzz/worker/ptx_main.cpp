#include <fmt/format.h>
#include <fmt/ranges.h>

#include "emulator/ptx/host/stand_in.h"
#include "fuzz/worker/c_plugin.h"
#include "fuzz/worker/jobs.h"
#include "harness/specs/backend_abilities.h"

namespace kvassay::fuzz {

std::unique_ptr<harness::Backend> make_backend(const std::string& plugin) {
  const SharedLibrary library(plugin);
  if (!library.is_for_gpu() || !emulator::ptx::has_registered_kernels()) {
    throw harness::Unsupported(
        "it has no kernels that the PTX machine can reach; build it with `kvassay build`");
  }
  const std::vector<std::string> missing =
      emulator::ptx::functions_without_stand_in(&library.plugin());
  if (!missing.empty())
    throw harness::Unsupported(
        fmt::format("the PTX machine does not support {}", fmt::join(missing, ", ")));
  return make_c_plugin(library, harness::make_ptx_memory(harness::kPtxBackend));
}

}  // namespace kvassay::fuzz
