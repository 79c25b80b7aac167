// The tests of this folder are built twice: for the emulator, and for a GPU.
#pragma once

#include <cuda_runtime_api.h>  // The emulator's defines KVASSAY_EMULATOR.
#include <gmock/gmock.h>

#include <memory>

#include "harness/backends/backend.h"
#include "tests/support/gpu.h"

namespace kvassay::testing {

class OnDevice : public ::testing::Test {
 protected:
  void SetUp() override {
#ifndef KVASSAY_EMULATOR
    if (const auto reason = reason_to_skip_gpu_test()) GTEST_SKIP() << *reason;
#endif
    backend = harness::make_device_backend();
  }

  bool is_emulated() const { return backend->name() == "emulator"; }

  std::unique_ptr<harness::Backend> backend;
};

}  // namespace kvassay::testing
