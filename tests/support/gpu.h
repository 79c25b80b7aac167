// Decides whether a test that needs a GPU may be skipped.
#pragma once

#include <optional>
#include <string>

namespace kvassay::testing {

// Gives a reason only if this machine has no GPU that our kernels can run on, or this build has no
// CUDA. A GPU or a driver that is there but does not work is no reason, so the test runs and fails.
// With KVASSAY_REQUIRE_GPU=1 the reason is thrown instead, which fails the test.
//
//   if (const auto reason = reason_to_skip_gpu_test()) GTEST_SKIP() << *reason;
std::optional<std::string> reason_to_skip_gpu_test();

}  // namespace kvassay::testing
