#pragma once

#include "core/argument_binder.h"
#include "harness/backends/device_memory.h"
#include "harness/memory/bound_call.h"
#include "tests/device/on_device.h"

namespace kvassay::testing {

// A case in the device's memory.
template <class Args>
struct Uploaded {
  explicit Uploaded(harness::Case source) : call(std::move(source)) {}
  ~Uploaded() { memory->download(image, nullptr); }
  Uploaded(const Uploaded&) = delete;
  Uploaded& operator=(const Uploaded&) = delete;

  harness::Case call;
  harness::Layout layout{op_of(call), call, harness::Packing::kExact};
  harness::Image image{layout};
#ifdef KVASSAY_EMULATOR
  std::unique_ptr<harness::DeviceMemory> memory = harness::make_emulator_memory();
#elif defined(KVASSAY_ON_PTX_MACHINE)
  std::unique_ptr<harness::DeviceMemory> memory = harness::make_ptx_memory(harness::kPtxBackend);
#else
  std::unique_ptr<harness::DeviceMemory> memory = harness::make_gpu_memory();
#endif
  Args args = bind_arguments<Args>(harness::BoundCall(memory->upload(image, nullptr)).named());
};

}  // namespace kvassay::testing
