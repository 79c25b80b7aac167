// A KvOffloader copies and refuses as kv_offload does.
#include <numeric>

#include "optimized/device_allocator.h"
#include "optimized/kv/kv_offloader.h"
#include "optimized/runtime.h"
#include "tests/device/on_device.h"

namespace kvassay::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using Ints = std::vector<int32_t>;

class Offloader : public OnDevice {
 protected:
  static constexpr int64_t kLayers = 70;  // More than one launch takes.
  static constexpr int64_t kSlots = 3;
  static constexpr int64_t kWidth = 4;

  // Each element of the layers holds its own place among all of theirs.
  void SetUp() override {
    OnDevice::SetUp();
    if (IsSkipped()) return;
    for (int layer = 0; layer < kLayers; ++layer) {
      Ints values(kSlots * kWidth);
      std::iota(values.begin(), values.end(), layer * kSlots * kWidth);
      layers.push_back({on_device(values, {kSlots, kWidth})});
    }
    void* pinned = nullptr;
    check_cuda(cudaMallocHost(&pinned, 2 * kLayers * kWidth * sizeof(int32_t)), "cudaMallocHost");
    keep_.emplace_back(pinned, cudaFreeHost);
    host_pages = Tensor::contiguous(pinned, DType::kInt32, {2, kLayers, 1, kWidth}, Device::host());
  }

  Tensor on_device(const Ints& values, std::initializer_list<int64_t> shape = {1}) {
    const size_t bytes = values.size() * sizeof(int32_t);
    keep_.push_back(DeviceAllocator().allocate(bytes));
    check_cuda(cudaMemcpy(keep_.back().get(), values.data(), bytes, cudaMemcpyHostToDevice),
               "cudaMemcpy");
    return Tensor::contiguous(keep_.back().get(), DType::kInt32, shape);
  }

  static Ints values_of(const Tensor& tensor) {
    Ints values(tensor.element_count());
    check_cuda(cudaMemcpy(values.data(), tensor.data, values.size() * sizeof(int32_t),
                          cudaMemcpyDeviceToHost),
               "cudaMemcpy");
    return values;
  }

  std::vector<KvLayer> layers;
  Tensor host_pages;

 private:
  std::vector<std::shared_ptr<void>> keep_;
};

TEST_F(Offloader, MovesARowOfEveryLayerThroughTheHost) {
  const KvOffloader offloader(layers, host_pages);
  const Tensor page = on_device({1});
  offloader.copy({.kv_indices = on_device({2}), .page_indices = page});
  offloader.copy({.kv_indices = on_device({0}),
                  .page_indices = page,
                  .direction = OffloadDirection::kToDevice});
  for (int layer = 0; layer < kLayers; ++layer) {
    Ints expected{8, 9, 10, 11, 4, 5, 6, 7, 8, 9, 10, 11};
    for (int32_t& value : expected) value += layer * kSlots * kWidth;
    EXPECT_EQ(values_of(layers[layer].tensor), expected) << layer;
  }
}

TEST_F(Offloader, FlagsASlotPastTheEnd) {
  const Tensor status = on_device({0});
  KvOffloader(layers, host_pages)
      .copy({.kv_indices = on_device({kSlots}), .page_indices = on_device({0}), .status = status});
  EXPECT_THAT(values_of(status), ElementsAre(1));
}

TEST_F(Offloader, ChecksEveryLayerAndEachRequest) {
  const KvOffloader offloader(layers, host_pages);
  const Tensor zero = on_device({0});
  EXPECT_THAT([&] { offloader.copy({.kv_indices = zero, .page_indices = zero, .token_count = 2}); },
              ThrowsMessage<Error>(HasSubstr("token_ids has 2 entries but kv_indices has 1")));
  const Tensor in_layer = Tensor::contiguous(layers[5].tensor.data, DType::kInt32, {1});
  EXPECT_THAT(
      [&] { offloader.copy({.kv_indices = zero, .page_indices = zero, .status = in_layer}); },
      ThrowsMessage<Error>(HasSubstr("status must not overlap layers[5].tensor")));
  layers.back().tensor.shape[0] = 2;
  EXPECT_THAT([&] { KvOffloader(layers, host_pages); },
              ThrowsMessage<Error>(HasSubstr("layers[69].tensor must have shape")));
}

}  // namespace
}  // namespace kvassay::testing
