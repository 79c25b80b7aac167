// Attention calls whose keys are split over the card, by default.
#include <algorithm>
#include <vector>

#include "harness/backends/device/captured_graph.h"
#include "harness/generation/tensors.h"
#include "harness/judging/memory_comparison.h"
#include "optimized/attention/attention_scratch.cuh"
#include "optimized/ops.h"
#include "optimized/runtime.h"
#include "tests/device/uploaded.h"
#include "tests/support/attention.h"

namespace kvassay::testing {
namespace {

using harness::Case;
using harness::Integers;
using harness::TensorData;

// One query for each sequence. Cases with the same totals have the same q, k and v.
Case decode_case(const Integers& keys, DType bounds = DType::kInt64) {
  harness::Draw draw(1, harness::Scale::kSmall);
  Case call = attention_case({DType::kBfloat16, Integers(keys.size(), 1), keys, 2, 1, 16}, draw);
  for (const std::string name : {"cu_seqlens_q", "cu_seqlens_k"}) {
    call.tensor(name).convert(bounds);
    call.set(name + "_host", call.tensor(name).integers());
  }
  call.set("out", TensorData::filled(DType::kBfloat16, {std::ssize(keys), 2, 16}, 0));
  return call;
}

void copy(void* to, const void* from, int64_t bytes, cudaMemcpyKind kind) {
  check_cuda(cudaDeviceSynchronize(), "the launches before a copy");
  check_cuda(cudaMemcpy(to, from, bytes, kind), "cudaMemcpy");
  check_cuda(cudaDeviceSynchronize(), "a copy");
}

// A call in the device's memory, with a workspace.
class LiveAttention {
 public:
  // Without `bytes`, it gets the workspace that it asks for.
  explicit LiveAttention(const Integers& keys, std::optional<int64_t> bytes = std::nullopt,
                         DType bounds = DType::kInt64)
      : uploaded_(decode_case(keys, bounds)),
        workspace_{.bytes = bytes.value_or(workspace_bytes(uploaded_.args))} {
    check_cuda(cudaMalloc(&workspace_.data, std::max<int64_t>(workspace_.bytes, 1)), "cudaMalloc");
  }
  ~LiveAttention() { cudaFree(workspace_.data); }
  LiveAttention(const LiveAttention&) = delete;
  LiveAttention& operator=(const LiveAttention&) = delete;

  void launch(cudaStream_t stream = nullptr, std::string_view variant = {}) const {
    attention_varlen(uploaded_.args, {stream, workspace_, variant});
  }

  void change_lengths(const Integers& keys) const {
    TensorData bounds = harness::int64s(harness::running_sum(keys));
    const Tensor& on_device = *uploaded_.args.cu_seqlens_k;
    bounds.convert(on_device.dtype);
    copy(on_device.data, bounds.at(0), bounds.count() * element_bytes(bounds.dtype),
         cudaMemcpyHostToDevice);
  }

  TensorData out() const {
    TensorData out = uploaded_.call.tensor("out");
    copy(out.at(0), uploaded_.args.out.data, out.count() * element_bytes(out.dtype),
         cudaMemcpyDeviceToHost);
    return out;
  }

  int split_rows() const {
    ScratchHeader header{};
    copy(&header, workspace_.data, sizeof(header), cudaMemcpyDeviceToHost);
    return header.split_rows;
  }

  void expect_result_for(const Integers& keys) const {
    const auto estimates =
        evaluate(decode_case(keys), *harness::make_reference_backend()).outcome.estimates;
    const auto fault = harness::compare_floats("out", {}, estimates.at("out"), out());
    EXPECT_FALSE(fault) << fault->details;
  }

 private:
  Uploaded<AttentionVarlenArgs> uploaded_;
  Workspace workspace_;
};

using SplitAttention = OnDevice;

// The dtype of the boundaries decides whether the decode kernel can take the call.
class SplitDecodes : public OnDevice, public ::testing::WithParamInterface<DType> {};
INSTANTIATE_TEST_SUITE_P(Boundaries, SplitDecodes, ::testing::Values(DType::kInt32, DType::kInt64),
                         [](const auto& info) { return std::string(dtype_name(info.param)); });

TEST_F(SplitAttention, SplitsOnlyTheLongSequenceOfASkewedBatchAndGivesTheSameBitsEachTime) {
  const Integers keys{20, 6000, 30};
  const LiveAttention call(keys);
  call.launch();
  call.expect_result_for(keys);
  EXPECT_EQ(call.split_rows(), 2);
  const TensorData first = call.out();
  for (int i = 0; i < (is_emulated() ? 1 : 200); ++i) {
    call.launch();
    ASSERT_TRUE(call.out() == first);
  }
}

TEST_P(SplitDecodes, ACapturedGraphFollowsTheLengths) {
  const LiveAttention call({20, 3000, 40}, std::nullopt, GetParam());
  cudaStream_t stream = nullptr;
  check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreate");
  const harness::CapturedGraph graph(stream, [&] { call.launch(stream); });
  for (const Integers& keys : {Integers{3059, 0, 1}, {1020, 1020, 1020}, {1, 1500, 1559}}) {
    call.change_lengths(keys);
    graph.replay(stream);
    call.expect_result_for(keys);
  }
  check_cuda(cudaStreamDestroy(stream), "cudaStreamDestroy");
}

TEST_P(SplitDecodes, MakesDoWithLessWorkspaceThanItAsksFor) {
  const Integers keys{1500, 1400};
  for (const int64_t partials : {0, 1, 2, 4, 7, 12}) {
    const LiveAttention call(keys, AttentionScratch::bytes(partials, 16), GetParam());
    call.launch();
    call.expect_result_for(keys);
  }
  const LiveAttention without(keys, 0, GetParam());
  without.launch();
  without.expect_result_for(keys);
}

// Split finely, each long sequence takes 2 rows times 10 pieces, and the walker meets them in turn.
TEST_F(SplitAttention, LeavesWholeTheSequencesThatTheWorkspaceHasNoRoomFor) {
  Integers keys(70, 1);
  keys[3] = keys[4] = keys[69] = 640;
  for (const auto& [partials, split_rows] : {std::pair{18, 0}, {20, 2}, {58, 4}, {60, 6}}) {
    const LiveAttention call(keys, AttentionScratch::bytes(partials, 16));
    call.launch(nullptr, "mma_split");
    call.expect_result_for(keys);
    EXPECT_EQ(call.split_rows(), split_rows) << partials;
  }
}

}  // namespace
}  // namespace kvassay::testing
