// The library on other threads, with a real driver's contexts and capture modes. tests/two_gpus has
// the cases that take a second GPU.
#include <cuda_runtime_api.h>

#ifndef KVASSAY_EMULATOR

#include <cuda.h>
#include <dlfcn.h>

#include <future>

#include "harness/backends/device/captured_graph.h"
#include "optimized/topk/topk_capturer.h"
#include "tests/device/guarded_pool.h"

namespace kvassay::testing {
namespace {

using namespace ::testing;
using ThreadWithoutAContext = GuardedPool;

CUcontext current_context() {
  const auto get_context = reinterpret_cast<decltype(&cuCtxGetCurrent)>(
      dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuCtxGetCurrent"));
  CUcontext context = nullptr;
  EXPECT_EQ(get_context(&context), CUDA_SUCCESS);
  return context;
}

void on_a_new_thread(const std::function<void()>& work) {
  std::async(std::launch::async, work).get();
}

TEST_F(ThreadWithoutAContext, UsesTheRuntimesContextAndIsLeftWithoutOne) {
  CUcontext of_the_runtime = current_context();
  ASSERT_NE(of_the_runtime, nullptr);
  on_a_new_thread([&] {
    ASSERT_EQ(current_context(), nullptr);
    {
      const CurrentDevice current(Device::cuda());
      EXPECT_EQ(current_context(), of_the_runtime);
    }
    EXPECT_EQ(current_context(), nullptr);
  });
}

TEST_F(ThreadWithoutAContext, RunsAGuardFromStartToEnd) {
  const GuardBatch prompt = extend(1, 0, 4);
  const GuardBatch after_an_unstamped_token = extend(2, 1, 0);
  on_a_new_thread([&] {
    Guard guard(config);
    EXPECT_EQ(current_context(), nullptr) << "after the constructor";
    step(guard, prompt);
    guard.poll(stream);
    EXPECT_THAT(verdict(guard), IsEmpty());
    step(guard, after_an_unstamped_token);
    EXPECT_THAT(verdict(guard), Not(IsEmpty()));
    EXPECT_EQ(current_context(), nullptr) << "after the steps";
    guard.close(stream);
    EXPECT_EQ(current_context(), nullptr) << "after close";
  });
}

TEST_F(ThreadWithoutAContext, RunsACapturerFromStartToEnd) {
  const Tensor indices = Tensor::contiguous(list({7}).data, DType::kInt64, {1, 1});
  const Tensor slots = list({kContext});
  on_a_new_thread([&] {
    {
      TopkCapturer capturer({.max_batch = 1, .slots = kSlots, .layers = 1, .k = 1});
      capturer.capture(0, indices, stream);
      capturer.commit(slots, stream);
      capturer.wait_for_commits();
      EXPECT_EQ(*capturer.get(config.req_to_token, 1, 2, 0, stream).as<int32_t>(), 7);
      EXPECT_EQ(current_context(), nullptr) << "after the calls";
    }
    EXPECT_EQ(current_context(), nullptr) << "after the destructor";
  });
}

TEST_F(ThreadWithoutAContext, PollsAndFlushesWithoutSpoilingAnotherThreadsCapture) {
  config.same_step_verdict = true;
  Guard guard(config);
  step(guard, extend(1, 1, 0));
  const Tensor word = list({0});
  cudaStream_t capturing = nullptr;
  ASSERT_EQ(cudaStreamCreateWithFlags(&capturing, cudaStreamNonBlocking), cudaSuccess);
  const harness::CapturedGraph graph(capturing, [&] {
    EXPECT_EQ(cudaMemsetAsync(word.data, 1, 8, capturing), cudaSuccess);
    on_a_new_thread([&] {
      EXPECT_THROW(guard.poll(stream), GuardAlarm);
      EXPECT_NO_THROW(guard.flush(stream));
    });
  });
  graph.replay(stream);
  wait();
  EXPECT_EQ(cudaStreamDestroy(capturing), cudaSuccess);
}

}  // namespace
}  // namespace kvassay::testing

#endif
