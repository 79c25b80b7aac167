// Hands the launches of compiled CUDA source to the runtime.
#include <cuda_runtime.h>
#include <utility>

#include "emulator/runtime/front_end.h"
#include "emulator/runtime/state.h"
#include "emulator/source/access_hooks.h"
#include "emulator/source/block.h"
#include "emulator/source/shared_memory.h"

uint3 blockIdx;
dim3 blockDim;
dim3 gridDim;

namespace kvassay::emulator {
namespace {

constexpr FrontEnd kSourceFrontEnd{describe_running_thread, source_line};

}  // namespace

cudaError_t launch(const cudaLaunchConfig_t& config, const void* kernel, size_t parameter_bytes,
                   std::function<void()> thread_body) {
  const auto begin = [config] {
    gridDim = config.gridDim;
    blockDim = config.blockDim;
    size_dynamic_shared_memory(config.dynamicSmemBytes);
  };
  auto run = [body = std::move(thread_body)](uint3 block) {
    blockIdx = block;
    poison_shared_memory();
    run_block(body, schedule());
    return true;
  };
  return enqueue_grid(config, {&kSourceFrontEnd, kernel, parameter_bytes, begin, std::move(run)});
}

cudaError_t allow_dynamic_shared_bytes(const void* kernel, int bytes) {
  return set_dynamic_shared_limit(kernel, bytes);
}

int resident_blocks(int threads, size_t dynamic_shared_bytes) {
  return count_resident_blocks(threads, dynamic_shared_bytes);
}

}  // namespace kvassay::emulator
