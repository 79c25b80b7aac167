#include "core/tensor.h"

#include <gmock/gmock.h>

#include "core/dlpack.h"
#include "core/float16.h"
#include "core/message.h"

namespace kvassay {
namespace {

using ::testing::ElementsAre;

Tensor strided(std::initializer_list<int64_t> shape, const Tensor::Dims& strides) {
  Tensor tensor = Tensor::contiguous(nullptr, DType::kInt32, shape);
  tensor.strides = strides;
  return tensor;
}

TEST(Tensor, IsContiguousAsPyTorchMeansIt) {
  EXPECT_TRUE(strided({2, 3}, {3, 1}).is_contiguous());
  EXPECT_TRUE(strided({1, 3}, {99, 1}).is_contiguous());
  EXPECT_TRUE(strided({0, 3}, {5, 7}).is_contiguous());
  EXPECT_FALSE(strided({2, 3}, {4, 1}).is_contiguous());
  EXPECT_FALSE(strided({2, 3}, {1, 2}).is_contiguous());
}

TEST(Tensor, DefaultStridesCountAnExtentOfZeroAsOne) {
  EXPECT_THAT(Tensor::contiguous(nullptr, DType::kInt32, {2, 0, 5}).steps(), ElementsAre(5, 5, 1));
}

TEST(Message, ValuesPrintAsPythonPrintsThem) {
  EXPECT_EQ(to_text(strided({}, {}).extents()), "()");
  EXPECT_EQ(to_text(strided({9}, {}).extents()), "(9,)");
  EXPECT_EQ(to_text(strided({2, 4}, {}).extents()), "(2, 4)");
  EXPECT_EQ(to_text(DType::kBfloat16), "torch.bfloat16");
  EXPECT_EQ(to_text(Device::cuda(3)), "cuda:3");
}

TEST(Dlpack, EveryDtypeSurvivesARoundTrip) {
  std::array<int64_t, 8> memory{};
  for (const DTypeTraits& type : kDTypes) {
    Tensor tensor = Tensor::contiguous(memory.data(), type.dtype, {2, 3}, Device::cuda(1));
    tensor.strides = {1, 2};
    const Tensor back = from_dlpack(to_dlpack(tensor));
    EXPECT_EQ(back.dtype, type.dtype);
    EXPECT_EQ(back.data, memory.data());
    EXPECT_EQ(back.device, Device::cuda(1));
    EXPECT_THAT(back.extents(), ElementsAre(2, 3));
    EXPECT_THAT(back.steps(), ElementsAre(1, 2));
  }
}

TEST(Dlpack, HonoursTheByteOffsetAndAbsentStridesAndRefusesVectors) {
  std::array<int32_t, 8> memory{};
  std::array<int64_t, 2> shape{2, 3};
  DLTensor source{memory.data(), {kDLCPU, 0}, 2, {kDLInt, 32, 1}, shape.data(), nullptr, 8};
  EXPECT_EQ(from_dlpack(source).data, &memory[2]);
  const Tensor tensor = from_dlpack(source);
  EXPECT_THAT(tensor.steps(), ElementsAre(3, 1));
  source.dtype.lanes = 4;
  EXPECT_THROW(from_dlpack(source), std::invalid_argument);
}

TEST(Float16, EveryValueSurvivesARoundTripAndTiesGoToEven) {
  for (const Float16Format& format : {kFloat16, kBfloat16}) {
    for (uint16_t bits = 0; std::isfinite(format.decode(bits + 1)); ++bits) {
      const double value = format.decode(bits);
      ASSERT_EQ(format.encode(value), bits);
      ASSERT_EQ(format.encode(-value), bits | 0x8000);
      ASSERT_EQ(format.encode((value + format.decode(bits + 1)) / 2), bits + bits % 2);
    }
  }
  EXPECT_EQ(kFloat16.decode(0x7BFF), 65504.0);
  EXPECT_EQ(kFloat16.encode(65520.0), 0x7C00);
  EXPECT_EQ(kBfloat16.encode(1.0), 0x3F80);
}

}  // namespace
}  // namespace kvassay
