// The tests of this folder are built for the emulator and for a GPU. Those of attention are built
// for the PTX machine too, since the emulator lacks Hopper's kernels.
#pragma once

#include <cuda_runtime_api.h>  // The emulator's defines KVASSAY_EMULATOR.
#include <gmock/gmock.h>

#include <memory>

#include "harness/backends/backend.h"
#include "harness/specs/backend_abilities.h"
#include "tests/support/gpu.h"

namespace kvassay::testing {

class OnDevice : public ::testing::Test {
 protected:
  void SetUp() override {
#if !defined(KVASSAY_EMULATOR) && !defined(KVASSAY_ON_PTX_MACHINE)
    if (const auto reason = reason_to_skip_gpu_test()) GTEST_SKIP() << *reason;
#endif
    backend = harness::make_device_backend();
  }

  bool is_emulated() const { return harness::abilities_of(backend->name()).is_emulated; }

  std::unique_ptr<harness::Backend> backend;
};

}  // namespace kvassay::testing
