#include "python/native/ptx.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "emulator/ptx/language/not_supported.h"
#include "emulator/ptx/machine/global_memory.h"
#include "emulator/ptx/machine/launch.h"
#include "emulator/ptx/module.h"
#include "emulator/runtime/front_end.h"
#include "emulator/runtime/state.h"

namespace kvassay::python {
namespace {

namespace ptx = emulator::ptx;
using Bounds = std::pair<uintptr_t, uintptr_t>;

uintptr_t load_ptx(const std::string& text, const std::string& name) {
  return reinterpret_cast<uintptr_t>(
      &ptx::Module::load(text, /*is_from_triton=*/true).kernel(name));
}

// It waits for the kernel, since the framework's own work on the CPU waits for nothing. Parameters
// beyond `arguments` are zeros. `find_tensor` gives the bounds of the storage round an address.
// The result is why the launch was refused, or empty.
std::string run_ptx(uintptr_t handle, std::array<unsigned, 3> grid, unsigned threads,
                    int shared_bytes, const std::vector<uint64_t>& arguments,
                    const nb::callable& find_tensor) {
  const auto& kernel = *std::bit_cast<const ptx::Kernel*>(handle);
  if (arguments.size() > kernel.parameters.size())
    throw ptx::NotSupported("the way in which this Triton passes arguments");
  std::vector<std::byte> parameters(kernel.parameter_bytes);
  for (size_t i = 0; i < arguments.size(); ++i) {
    const ptx::Extent place = kernel.parameters[i];
    std::memcpy(parameters.data() + place.offset, &arguments[i],
                std::min(place.bytes, sizeof(uint64_t)));
  }
  const cudaLaunchConfig_t config{
      {grid[0], grid[1], grid[2]}, threads, static_cast<size_t>(shared_bytes), nullptr};
  if (emulator::set_dynamic_shared_limit(&kernel, shared_bytes) != cudaSuccess ||
      ptx::launch(kernel, config, std::move(parameters)) != cudaSuccess)
    return cudaGetErrorString(cudaGetLastError());
  ptx::set_tensor_finder([finder = nb::handle(find_tensor)](uintptr_t address) {
    const auto [begin, end] = nb::cast<Bounds>(finder(address));
    return ptx::Interval{begin, end};
  });
  cudaDeviceSynchronize();
  ptx::set_tensor_finder({});
  return "";
}

}  // namespace

void add_ptx_machine(nb::module_& module) {
  const nb::exception<ptx::NotSupported> not_supported(module, "NotSupported");
  module.def("load_ptx", load_ptx);
  module.def("run_ptx", run_ptx);
  module.def("give_up", ptx::give_up);
  module.def("add_remark", ptx::add_remark);
  module.def("junk_byte", [] { return std::to_integer<int>(ptx::junk_byte()); });
  module.def("schedule_seed", [] { return emulator::config().schedule_seed; });
}

}  // namespace kvassay::python
