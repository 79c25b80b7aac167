// The tests of this folder are built twice: for the emulator, and for a GPU.
#pragma once

#include <gmock/gmock.h>

#include <memory>

#include "harness/backends/backend.h"

namespace kvassay::testing {

class OnDevice : public ::testing::Test {
 protected:
  void SetUp() override {
    try {
      backend = harness::make_device_backend();
    } catch (const std::exception& reason) {
      GTEST_SKIP() << reason.what();
    }
  }

  bool is_emulated() const { return backend->name() == "emulator"; }

  std::unique_ptr<harness::Backend> backend;
};

}  // namespace kvassay::testing
