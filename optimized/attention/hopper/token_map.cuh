// Bulk copies of some tokens' heads, which stop at the last token that is asked for and fill the
// rest of their box with zeros. So a tile never reads its neighbour, whose NaN times a weight of 0
// would be NaN.
//
// The copy engine stops only at a dimension's end. So the tokens get three dimensions: a window, in
// which a copy starts as far from the end as it has tokens; the token at which that end lies; and
// one that takes the window's length off again, by wrapping round the address space. An origin that
// much before the tensor would be simpler, but the engine faults unless its origin is mapped.
#pragma once

#include <cuda.h>

#include <optional>

#include "optimized/attention/hopper/instructions.cuh"
#include "optimized/attention/tensor_core_call.cuh"
#include "optimized/runtime.h"

namespace kvassay::hopper {

struct TokenMap {
  static constexpr int kWindow = 1 << 30;
  static constexpr uint64_t kWrappingStride = uint64_t{1} << 34;  // Times the window, 2^64.
  static_assert(2 * kHopperStrideLimit <= kWrappingStride);

  // Nothing if the driver refuses it. Its manual asks that each stride span the dimensions before
  // it, which these do not, although no driver is known to insist.
  static std::optional<TokenMap> of(const Heads& tensor, int64_t tokens, int64_t heads,
                                    int box_tokens, int box_heads) {
    if (encoder() == nullptr) return std::nullopt;
    constexpr int64_t kElementBytes = 2;
    const auto bytes = [](int64_t stride) {
      return static_cast<cuuint64_t>(stride * kElementBytes);
    };
    const cuuint64_t sizes[] = {static_cast<cuuint64_t>(tensor.size),
                                static_cast<cuuint64_t>(heads), kWindow,
                                static_cast<cuuint64_t>(tokens + 1), kWindow + 1};
    const cuuint64_t strides[] = {bytes(tensor.head_stride), bytes(tensor.token_stride),
                                  bytes(tensor.token_stride),
                                  kWrappingStride - bytes(tensor.token_stride)};
    const cuuint32_t box[] = {kPanelColumns, static_cast<cuuint32_t>(box_heads),
                              static_cast<cuuint32_t>(box_tokens), 1, 1};
    const cuuint32_t steps[] = {1, 1, 1, 1, 1};
    TokenMap result{};
    const CUresult error =
        encoder()(&result.map, CU_TENSOR_MAP_DATA_TYPE_UINT16, 5, tensor.data, sizes, strides, box,
                  steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                  CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    if (error != CUDA_SUCCESS) return std::nullopt;
    return result;
  }

  // Into `kPanels` panels of `panel_bytes`. `count` is at most the box's tokens.
  template <int kPanels, bool kIsReadOnce = false>
  __device__ void copy(uint32_t to, int panel_bytes, int head, int first_token, int count,
                       Barrier& barrier) const {
#pragma unroll
    for (int panel = 0; panel < kPanels; ++panel)
      copy_panel<kIsReadOnce>(to + panel * panel_bytes, panel, head, first_token, count, barrier);
  }
  template <bool kIsReadOnce = false>
  __device__ void copy_panel(uint32_t to, int panel, int head, int first_token, int count,
                             Barrier& barrier) const {
    copy_box<kIsReadOnce>(
        to, &map, {panel * kPanelColumns, head, kWindow - count, first_token + count, kWindow},
        barrier);
  }

  CUtensorMap map;

 private:
  // Through the runtime, so that the library need not link the driver. Null if it has none.
  static decltype(&cuTensorMapEncodeTiled) encoder() {
    static const auto function = [] {
      void* address = nullptr;
#if CUDART_VERSION >= 12050
      check_cuda(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &address, 12000,
                                                  cudaEnableDefault),
                 "cudaGetDriverEntryPointByVersion");
#else
      check_cuda(cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", &address, cudaEnableDefault),
                 "cudaGetDriverEntryPoint");
#endif
      return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(address);
    }();
    return function;
  }
};

}  // namespace kvassay::hopper
