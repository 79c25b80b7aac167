// The tensor-core instructions of sm_80 and later, for a whole warp.
#pragma once

#include "optimized/attention/fragments.cuh"

namespace kvassay {

// Four 8 x 8 matrices of 16-bit elements. Lane 8 m + r gives the address of row r of matrix m, and
// word m of a lane's result is its share of that matrix, or of its transpose.
template <bool kTransposes = false>
__device__ void load_matrices(uint32_t (&words)[4], const uint4* row) {
#ifdef KVASSAY_EMULATOR
  const uint4 elements = *row;
  emulator::load_matrices(words, row, {elements.x, elements.y, elements.z, elements.w}, kTransposes,
                          emulator::Site());
#else
  const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(row));
  if (kTransposes) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(address)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"(address)
                 : "memory");
  }
#endif
}

// Adds left (16 x 16, four words) times right (16 x 8, two words) to the four sums.
template <DType kDtype>
__device__ void multiply_add(float* sums, const uint32_t* left, const uint32_t* right) {
#ifdef KVASSAY_EMULATOR
  emulator::multiply_add(sums, left, right, kDtype == DType::kBfloat16, emulator::Site());
#else
#define KVASSAY_MMA(type)                                                               \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                   \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"   \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])             \
               : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), \
                 "r"(right[1]))
  if (kDtype == DType::kFloat16) KVASSAY_MMA("f16");
  if (kDtype == DType::kBfloat16) KVASSAY_MMA("bf16");
#undef KVASSAY_MMA
#endif
}

// Transposes an 8 x 8 matrix of 16-bit elements. Lane 4 r + p has pair p of row r.
__device__ inline uint32_t transposed(uint32_t pair) {
#ifdef __CUDA_ARCH__
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
  return pair;
#else
  const int source = first_lane_column() * kRowLanes + lane_row(0) / 2;
  const uint32_t low = __shfl_sync(kAllLanes, pair, source);
  const uint32_t high = __shfl_sync(kAllLanes, pair, source + kRowLanes);
  return __byte_perm(low, high, lane_row(0) % 2 == 0 ? 0x5410 : 0x7632);
#endif
}

}  // namespace kvassay
