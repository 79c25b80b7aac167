#include <gmock/gmock.h>

#include "optimized/device_allocator.h"
#include "optimized/runtime.h"
#include "tests/two_gpus/fake_cuda.h"

namespace kvassay::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Property;
using ::testing::Throws;

class TwoGpus : public ::testing::Test {
 protected:
  void SetUp() override {
    contexts_of_this_thread().clear();
    first.exists = false;
  }

  CUctx_st& first = primary_contexts()[0];
  CUctx_st& second = primary_contexts()[1];
};

TEST_F(TwoGpus, AThreadWithoutAContextGetsNoneOnTheFirstGpu) {
  {
    const CurrentDevice outer(Device::cuda(1));
    const CurrentDevice inner(Device::cuda(1));
    EXPECT_THAT(contexts_of_this_thread(), ElementsAre(&second));
  }
  EXPECT_FALSE(first.exists);
  EXPECT_THAT(contexts_of_this_thread(), IsEmpty());
}

TEST_F(TwoGpus, AThreadGetsBackTheContextThatItMadeItself) {
  CUctx_st own{.device = 0, .exists = true};
  contexts_of_this_thread().push_back(&own);
  for (const int index : {0, 1}) {
    const CurrentDevice current(Device::cuda(index));
    EXPECT_EQ(contexts_of_this_thread().back(), index == 0 ? &own : &second);
  }
  EXPECT_FALSE(first.exists);
  EXPECT_THAT(contexts_of_this_thread(), ElementsAre(&own));
}

TEST_F(TwoGpus, MemoryIsFreedOnItsOwnGpu) {
  std::shared_ptr<void> memory = DeviceAllocator(1).allocate(16);
  EXPECT_EQ(second.allocations, 1);
  memory.reset();
  EXPECT_EQ(second.allocations, 0);
  EXPECT_FALSE(first.exists);
}

TEST_F(TwoGpus, AGpuThatIsNotThereIsRefusedAndChangesNothing) {
  for (const int index : {-1, 2}) {
    EXPECT_THAT([&] { const CurrentDevice current(Device::cuda(index)); },
                Throws<CudaError>(Property(&CudaError::code, cudaErrorInvalidDevice)));
  }
  EXPECT_THAT(contexts_of_this_thread(), IsEmpty());
}

}  // namespace
}  // namespace kvassay::testing
