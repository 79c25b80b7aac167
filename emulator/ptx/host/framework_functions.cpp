// What Python calls, through ctypes, in order to run a framework's kernels on this machine.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstring>

#include "emulator/ptx/language/not_supported.h"
#include "emulator/ptx/machine/global_memory.h"
#include "emulator/ptx/machine/launch.h"
#include "emulator/ptx/module.h"
#include "emulator/runtime/front_end.h"
#include "emulator/runtime/state.h"

namespace kvassay::emulator::ptx {

extern "C" {

// `find_tensor` gives the bounds of the storage round an address, or leaves them empty.
void kvassay_ptx_serve_framework(void (*find_tensor)(uintptr_t address, Interval* bounds)) {
  do_work_at_once();
  set_tensor_finder([find_tensor](uintptr_t address) {
    Interval bounds;
    find_tensor(address, &bounds);
    return bounds;
  });
}

// It gives null, and the machine gives up, if the PTX cannot be run.
const Kernel* kvassay_ptx_load_triton(const char* text, const char* name) {
  try {
    return &Module::load(text, /*is_from_triton=*/true).kernel(name);
  } catch (const NotSupported& reason) {
    give_up(reason.what());
    return nullptr;
  }
}

// `arguments` holds each argument at the start of 128 bytes, which is the size of the largest.
// Parameters beyond them are zeros. The result is why the launch was refused, or null.
const char* kvassay_ptx_launch(const Kernel* kernel, const dim3* grid, unsigned threads,
                               int shared_bytes, bool is_dependent,
                               const std::array<std::byte, 128>* arguments, size_t count) {
  // Triton launches nothing for an empty grid.
  if (grid->x == 0 || grid->y == 0 || grid->z == 0) {
    note_empty_launch();
    return nullptr;
  }
  if (count > kernel->parameters.size()) {
    give_up("the way in which this Triton passes arguments");
    return nullptr;
  }
  std::vector<std::byte> parameters(kernel->parameter_bytes);
  for (size_t i = 0; i < count; ++i) {
    const Extent place = kernel->parameters[i];
    std::memcpy(parameters.data() + place.offset, &arguments[i],
                std::min(place.bytes, sizeof(*arguments)));
  }
  const cudaLaunchConfig_t config{*grid, threads, static_cast<size_t>(shared_bytes), nullptr};
  const bool has_run =
      set_dynamic_shared_limit(kernel, shared_bytes) == cudaSuccess &&
      launch(*kernel, config, std::move(parameters), {.is_dependent = is_dependent}) == cudaSuccess;
  return has_run ? nullptr : cudaGetErrorString(cudaGetLastError());
}

void kvassay_ptx_separate_launches() { separate_launches(); }
void kvassay_ptx_give_up(const char* reason) { give_up(reason); }
void kvassay_ptx_add_remark(const char* sentence) { add_remark(sentence); }
uint64_t kvassay_ptx_count_launches() { return count_launches(); }
uint64_t kvassay_ptx_junk_byte() { return std::to_integer<uint64_t>(junk_byte()); }
uint64_t kvassay_ptx_schedule_seed() { return config().schedule_seed; }

}  // extern "C"

}  // namespace kvassay::emulator::ptx
