// A KV pool by hand: request r has row r, and the slots from r * kContext on.
#pragma once

#include <numeric>

#include "core/ops/guard_step.h"
#include "guard/guard.h"
#include "guard/memory.h"
#include "optimized/runtime.h"
#include "tests/device/on_device.h"

#ifdef KVASSAY_EMULATOR
#include "emulator/runtime/emulator.h"
#endif

namespace kvassay::testing {

MATCHER_P3(row_of, tag, slot, reasons, "") {
  *result_listener << "tag " << arg.launch_tag << ", slot " << arg.slot << ", reasons "
                   << arg.reasons;
  return arg.launch_tag == tag && arg.slot == slot && arg.reasons == reasons;
}

class GuardedPool : public OnDevice {
 protected:
  using Integers = std::vector<int64_t>;

  static constexpr int64_t kRows = 5;
  static constexpr int64_t kContext = 64;
  static constexpr int64_t kSlots = kRows * kContext;
  static constexpr int64_t kLayers = 6;
  static constexpr int64_t kSlotBytes = 144;

  void SetUp() override {
    OnDevice::SetUp();
    if (IsSkipped()) return;
    take_races();
    std::vector<int32_t> slots(kSlots);
    std::iota(slots.begin(), slots.end(), 0);
    config = {.mode = GuardMode::kRaise,
              .req_to_token = Tensor::contiguous(memory.copy_of(slots.data(), 4 * kSlots),
                                                 DType::kInt32, {kRows, kContext}),
              .groups = {{.slots = kSlots}},
              .write_req_capacity = kRows,
              .write_entry_capacity = kSlots,
              .real_kv_hash_mode = RealKvHashMode::kNone,
              .log = [this](GuardLogLevel level, std::string_view text) {
                if (text.find("guard checks") != text.npos) {
                  descriptions.emplace_back(text);
                } else {
                  (level == GuardLogLevel::kInfo ? notes : warnings).emplace_back(text);
                }
              }};
    for (int64_t layer = 0; layer < 2 * kLayers; ++layer) {
      (layer < kLayers ? group().k_layers : group().v_layers)
          .push_back({memory.tensor(DType::kBfloat16, {kSlots, 2, kSlotBytes / 4}, 1 + layer)});
    }
    check_cuda(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
    check_cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreate");
  }
  void TearDown() override {
    if (stream != nullptr) cudaStreamDestroy(stream);
    EXPECT_THAT(take_races(), ::testing::IsEmpty());
  }

  static std::vector<std::string> take_races() {
    std::vector<std::string> races;
#ifdef KVASSAY_EMULATOR
    for (const emulator::Race& race : emulator::take_races()) races.push_back(race.describe());
#endif
    return races;
  }

  GuardGroup& group() { return config.groups.front(); }
  void wait() const { check_cuda(cudaStreamSynchronize(stream), "cudaStreamSynchronize"); }

  Tensor list(const Integers& values) {
    void* data = values.empty() ? nullptr : memory.copy_of(values.data(), 8 * std::ssize(values));
    check_cuda(cudaStreamSynchronize(nullptr), "cudaStreamSynchronize");
    return Tensor::contiguous(data, DType::kInt64, {std::ssize(values)});
  }

  static Integers run_of(int64_t first, int64_t count) {
    Integers values(count);
    std::iota(values.begin(), values.end(), first);
    return values;
  }

  // The token at a position is 100 more.
  GuardBatch extend(int64_t row, int64_t prefix, int64_t count) {
    return {list({row}),
            list(run_of(100 + prefix, count)),
            list(run_of(prefix, count)),
            list(run_of(row * kContext + prefix, count)),
            list({prefix}),
            list({count})};
  }

  void step(Guard& guard, const GuardBatch& batch) const {
    guard.before_forward(batch, stream);
    guard.after_forward(stream);
  }

  template <class T>
  void poke(const Tensor& tensor, int64_t index, T value) const {
    check_cuda(
        cudaMemcpyAsync(tensor.as<T>() + index, &value, sizeof(T), cudaMemcpyHostToDevice, stream),
        "cudaMemcpyAsync");
    wait();
  }
  void damage(const RealKvSource& layer, int64_t slot, int64_t byte = 0) const {
    poke<uint8_t>(layer.tensor, slot * kSlotBytes + byte, 0xEE);
  }

  // What flush() raises.
  std::vector<GuardViolation> verdict(Guard& guard) const {
    try {
      guard.flush(stream);
      return {};
    } catch (const GuardAlarm& alarm) {
      EXPECT_FALSE(alarm.violations().empty()) << alarm.what();
      return alarm.violations();
    }
  }

  guard::Memory memory{Device::cuda()};
  cudaStream_t stream = nullptr;
  GuardConfig config;
  std::vector<std::string> descriptions;  // What each guard has said that it checks.
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
};

}  // namespace kvassay::testing
