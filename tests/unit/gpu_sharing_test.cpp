// How many fuzzers share a GPU.
#include <gtest/gtest.h>

#include "campaign/workers/opened_backend.h"

namespace kvassay::campaign {
namespace {

OpenedBackend on_gpu(const std::string& program, int64_t spare_gibibytes) {
  OpenedBackend backend;
  backend.launcher.command = {program};
  backend.spare_gpu_bytes = spare_gibibytes << 30;
  return backend;
}

TEST(GpuSharing, APythonPluginGetsAsManyFuzzersAsThereIsRoomFor) {
  const auto python = [](int64_t gibibytes) { return on_gpu("kvassay._worker", gibibytes); };
  EXPECT_EQ(fuzzers_on_gpu(python(23), /*gpus=*/1, /*most_in_all=*/64), 4);
  EXPECT_EQ(fuzzers_on_gpu(python(140), /*gpus=*/1, /*most_in_all=*/64), 16);
  EXPECT_EQ(fuzzers_on_gpu(python(78), /*gpus=*/4, /*most_in_all=*/12), 3);
  EXPECT_EQ(fuzzers_on_gpu(python(78), /*gpus=*/4, /*most_in_all=*/1), 1);
  EXPECT_EQ(fuzzers_on_gpu(python(0), /*gpus=*/1, /*most_in_all=*/64), 1);
}

TEST(GpuSharing, CompiledKernelsGetOneFuzzer) {
  EXPECT_EQ(fuzzers_on_gpu(on_gpu("kvassay-worker-cuda", 78), /*gpus=*/1, /*most_in_all=*/64), 1);
}

}  // namespace
}  // namespace kvassay::campaign
