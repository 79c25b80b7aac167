#include "harness/backends/device/captured_graph.h"
#include "harness/backends/device/launch_op.h"
#include "optimized/ops.h"
#include "optimized/runtime.h"
#include "optimized/topk/topk_capturer.h"
#include "tests/device/on_device.h"

namespace kvassay::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using Ints = std::vector<int32_t>;

class Capturer : public OnDevice {
 protected:
  void SetUp() override {
    OnDevice::SetUp();
    if (IsSkipped()) return;
    for (cudaStream_t* stream : {&forward, &other}) {
      check_cuda(cudaStreamCreateWithFlags(stream, cudaStreamNonBlocking), "cudaStreamCreate");
      keep_.emplace_back(*stream, cudaStreamDestroy);
    }
  }

  template <class T>
  static void overwrite(const Tensor& tensor, const std::vector<T>& values) {
    check_cuda(
        cudaMemcpy(tensor.data, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice),
        "cudaMemcpy");
    check_cuda(cudaStreamSynchronize(nullptr), "cudaStreamSynchronize");
  }

  template <class T>
  Tensor on_device(const std::vector<T>& values, std::initializer_list<int64_t> shape) {
    keep_.push_back(DeviceAllocator().allocate(values.size() * sizeof(T)));
    const Tensor tensor = Tensor::contiguous(keep_.back().get(),
                                             sizeof(T) == 4 ? DType::kInt32 : DType::kInt64, shape);
    overwrite(tensor, values);
    return tensor;
  }

  // Keeps a GPU's stream busy for milliseconds. The emulator runs nothing until it is waited for.
  void delay(cudaStream_t stream) {
    if (is_emulated()) return;
    constexpr int64_t kBytes = int64_t{1} << 28;
    if (!ballast_) ballast_ = DeviceAllocator().allocate(kBytes);
    for (int i = 0; i < 200; ++i)
      check_cuda(cudaMemsetAsync(ballast_.get(), i, kBytes, stream), "cudaMemsetAsync");
  }

  static Ints values_of(const Tensor& tensor) {
    return {tensor.as<int32_t>(), tensor.as<int32_t>() + tensor.element_count()};
  }

  cudaStream_t forward = nullptr;
  cudaStream_t other = nullptr;

 private:
  std::vector<std::shared_ptr<void>> keep_;
  std::shared_ptr<void> ballast_;
};

TEST_F(Capturer, ALongResultKeepsItsMemoryAndLendsItOnceItIsDropped) {
  constexpr int64_t kTokens = kLeastGatheredCells / 256;
  auto capturer = std::make_unique<TopkCapturer>(TopkCapturer::Sizes{1, 2, 1, 256});
  capturer->capture(0, on_device(Ints(256, 5), {1, 256}), forward);
  capturer->commit(on_device<int64_t>({1}, {1}), forward);
  const Tensor ones = on_device(Ints(kTokens, 1), {1, kTokens});
  const Tensor zeros = on_device(Ints(kTokens, 0), {1, kTokens});

  const void* dropped = capturer->get(zeros, 0, kTokens + 1).data;
  const HostTensor first = capturer->get(ones, 0, kTokens + 1);
  const HostTensor second = capturer->get(zeros, 0, kTokens + 1);
  capturer.reset();
  EXPECT_EQ(first.data, dropped);
  EXPECT_EQ(values_of(first), Ints(kLeastGatheredCells, 5));
  EXPECT_EQ(values_of(second), Ints(kLeastGatheredCells, 0));
}

// A launch may start before the last has ended, and must still see all that it wrote.
TEST_F(Capturer, EachLaunchSeesWhatTheOneBeforeItWrote) {
  const int64_t cells = is_emulated() ? 64 : 1 << 20;
  const int rounds = is_emulated() ? 3 : 300;
  std::vector<Tensor> buffers(4);
  for (int i = 0; i < 4; ++i) buffers[i] = on_device(Ints(cells, i), {1, 1, cells});
  const auto copy = [&](int to, int from) {
    topk_capture(
        {buffers[to], 0, Tensor::contiguous(buffers[from].data, DType::kInt32, {1, cells})},
        {.stream = forward});
  };
  const auto rotate = [&] {
    for (int i = 0; i < 4; ++i) copy(i, (i + 1) % 4);
  };
  const harness::CapturedGraph graph(forward, rotate);
  for (int i = 0; i < rounds; ++i) i % 2 == 0 ? rotate() : graph.replay(forward);
  check_cuda(cudaStreamSynchronize(forward), "cudaStreamSynchronize");
  for (int i = 1; i < 4; ++i) {
    Ints values(cells);
    check_cuda(cudaMemcpy(values.data(), buffers[i].data, 4 * cells, cudaMemcpyDeviceToHost),
               "cudaMemcpy");
    EXPECT_EQ(std::ranges::count(values, i), cells);
  }
}

TEST_F(Capturer, ReturnsWhatWasCapturedBySlotAndZerosForTheRest) {
  TopkCapturer capturer({.max_batch = 4, .slots = 8, .layers = 2, .k = 2, .kd = 3});
  capturer.capture(0, on_device<int32_t>({1, 2, 99, 3, 4, 99, 9, 9, 9}, {3, 3}), forward);
  capturer.capture(1, on_device<int64_t>({5, 6, 99, 7, 8, 99, 9, 9, 9}, {3, 3}), forward);
  capturer.commit(on_device<int64_t>({6, 2, -1}, {3}), forward);

  const Tensor table = on_device<int32_t>({0, 0, 0, 0, 2, 6, 7, 1}, {2, 4});
  const HostTensor topk = capturer.get(table, 1, 4);
  EXPECT_THAT(topk.extents(), ElementsAre(3, 2, 2));
  EXPECT_THAT(values_of(topk), ElementsAre(3, 4, 7, 8, 1, 2, 5, 6, 0, 0, 0, 0));
  EXPECT_THAT(values_of(capturer.get(table, 1, 3, 1)), ElementsAre(1, 2, 5, 6));
  EXPECT_TRUE(capturer.get(table, 1, 1).is_empty());
}

TEST_F(Capturer, GetWaitsForCommitsInFlightOnAnyStream) {
  TopkCapturer capturer({.max_batch = 1, .slots = 3, .layers = 1, .k = 1});
  const Tensor table = on_device<int32_t>({0, 1, 2}, {1, 3});
  const Tensor first = on_device<int64_t>({0}, {1});
  const Tensor second = on_device<int64_t>({1}, {1});
  capturer.capture(0, on_device<int32_t>({5}, {1, 1}));
  capturer.commit(
      on_device<int64_t>({2}, {1}));  // The first launch of a kernel may wait, to load it.
  capturer.wait_for_commits();

  delay(forward);
  capturer.commit(first, forward);
  ASSERT_EQ(values_of(capturer.host_buffer())[0], 0) << "the commit was not asynchronous";
  capturer.commit(second, other);
  EXPECT_THAT(values_of(capturer.get(table, 0, 3)), ElementsAre(5, 5));
}

TEST_F(Capturer, GetWaitsForEachLaunchOfAGraph) {
  TopkCapturer capturer({.max_batch = 1, .slots = 2, .layers = 1, .k = 4});
  const Tensor table = on_device<int32_t>({1}, {1, 1});
  const Tensor indices = on_device<int32_t>({0, 0, 0, 0}, {1, 4});
  const Tensor slots = on_device<int64_t>({1}, {1});
  const harness::CapturedGraph graph(forward, [&] {
    capturer.capture(0, indices, forward);
    capturer.commit(slots, forward);
  });
  EXPECT_THAT(values_of(capturer.get(table, 0, 2)), Each(0));
  for (int32_t step = 1; step <= 3; ++step) {
    overwrite(indices, Ints(4, step));
    delay(forward);
    graph.replay(forward);
    EXPECT_THAT(values_of(capturer.get(table, 0, 2, 0, other)), Each(step));
  }
}

TEST_F(Capturer, GetWaitsForGraphsOfOneStreamThatRunOnTwo) {
  TopkCapturer capturer({.max_batch = 1, .slots = 2, .layers = 1, .k = 1});
  const Tensor table = on_device<int32_t>({0, 1}, {1, 2});
  const Tensor first_slot = on_device<int64_t>({0}, {1});
  const Tensor second_slot = on_device<int64_t>({1}, {1});
  capturer.capture(0, on_device<int32_t>({5}, {1, 1}), forward);
  check_cuda(cudaStreamSynchronize(forward), "cudaStreamSynchronize");
  const harness::CapturedGraph first(forward, [&] { capturer.commit(first_slot, forward); });
  const harness::CapturedGraph second(forward, [&] { capturer.commit(second_slot, forward); });
  delay(forward);
  first.replay(forward);
  second.replay(other);
  EXPECT_THAT(values_of(capturer.get(table, 0, 3)), ElementsAre(5, 5));
}

TEST_F(Capturer, RefusesWrongSizesAndCalls) {
  EXPECT_THAT([] { TopkCapturer({.max_batch = 1, .slots = 0, .layers = 1, .k = 1}); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("slots must be at least 1, got 0")));
  EXPECT_THAT([] { TopkCapturer({.max_batch = 1, .slots = 1, .layers = 1, .k = 8, .kd = 7}); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("kd must be at least 8, got 7")));

  const TopkCapturer capturer({.max_batch = 1, .slots = 2, .layers = 1, .k = 1});
  const Tensor table = on_device<int32_t>({2}, {1, 1});
  EXPECT_THAT([&] { capturer.get(table, 0, 2, -1); },
              ThrowsMessage<Error>("start_len=-1 must be non-negative"));
  EXPECT_THAT([&] { capturer.get(table, 0, 2); },
              ThrowsMessage<Error>(HasSubstr("outside host_buffer's 2 slots")));
}

TEST_F(Capturer, CommitRefusesMemoryThatIsNotPinned) {
  Ints pageable(4);
  const TopkCommitArgs args{
      on_device<int32_t>({1, 2, 3, 4}, {1, 1, 4}), on_device<int64_t>({0}, {1}),
      Tensor::contiguous(pageable.data(), DType::kInt32, {1, 1, 4}, Device::host())};
  EXPECT_THAT([&] { topk_commit(args); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("must be pinned")));
}

TEST_F(Capturer, CommitRefusesMemoryThatIsOnlyPartlyPinned) {
  constexpr int64_t kSlots = 1 << 16;
  Ints host(4 * kSlots);
  const TopkCommitArgs args{
      on_device<int32_t>({1, 2, 3, 4}, {1, 1, 4}), on_device<int64_t>({0}, {1}),
      Tensor::contiguous(host.data(), DType::kInt32, {kSlots, 1, 4}, Device::host())};
  for (int32_t* half : {host.data(), host.data() + 2 * kSlots}) {
    ASSERT_EQ(cudaHostRegister(half, 2 * kSlots * sizeof(int32_t), 0), cudaSuccess);
    EXPECT_THAT([&] { topk_commit(args); },
                ThrowsMessage<std::invalid_argument>(HasSubstr("must be pinned")));
    ASSERT_EQ(cudaHostUnregister(half), cudaSuccess);
  }
}

}  // namespace
}  // namespace kvassay::testing
