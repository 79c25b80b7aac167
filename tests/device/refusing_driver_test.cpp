// Attention on a Hopper GPU whose driver refuses to describe tensors to the copy engine.
#include "tests/device/on_device.h"

#if !defined(KVASSAY_EMULATOR) && CUDART_VERSION >= 12050
#include <cuda.h>

#include <string_view>

#include "harness/judging/run_case.h"
#include "tests/support/attention.h"

namespace kvassay::testing {
namespace {

template <class Function>
struct Refusable;

template <class... Arguments>
struct Refusable<CUresult(Arguments...)> {
  static CUresult call(Arguments... arguments) {
    return refuses ? CUDA_ERROR_INVALID_VALUE : real(arguments...);
  }

  static inline bool refuses = false;
  static inline CUresult (*real)(Arguments...) = nullptr;
};

using Encoder = Refusable<decltype(cuTensorMapEncodeTiled)>;

class RefusingDriver : public OnDevice {
 protected:
  void TearDown() override { Encoder::refuses = false; }
};

TEST_F(RefusingDriver, AttentionFallsBackToTheOlderTensorCoreKernel) {
  harness::Draw draw(1, harness::Scale::kSmall);
  harness::Case call = attention_case({DType::kBfloat16, {40}, {90}}, draw);
  if (run_case(call, *backend).variant != "hopper_narrow")
    GTEST_SKIP() << "only a Hopper GPU uses tensor maps";

  Encoder::refuses = true;
  const harness::Verdict verdict = run_case(call, *backend);
  EXPECT_EQ(verdict.status, harness::Verdict::Status::kPassed) << verdict.fault.details;
  EXPECT_EQ(verdict.variant, "mma");
}

}  // namespace
}  // namespace kvassay::testing

// The linker sends the library's calls here, and these are the names that it demands.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" decltype(cudaGetDriverEntryPointByVersion) __real_cudaGetDriverEntryPointByVersion;

extern "C" cudaError_t __wrap_cudaGetDriverEntryPointByVersion(
    const char* name, void** function, unsigned version, uint64_t flags,
    cudaDriverEntryPointQueryResult* result) {
  using kvassay::testing::Encoder;
  const cudaError_t error =
      __real_cudaGetDriverEntryPointByVersion(name, function, version, flags, result);
  if (error == cudaSuccess && std::string_view(name) == "cuTensorMapEncodeTiled") {
    Encoder::real = reinterpret_cast<decltype(Encoder::real)>(*function);
    *function = reinterpret_cast<void*>(Encoder::call);
  }
  return error;
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
#endif
