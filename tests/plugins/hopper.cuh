// Hopper's instructions and tensor maps, for the programs that test the PTX machine.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

__device__ inline uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

__device__ inline void initialise(uint64_t& barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(&barrier)),
               "r"(arrivals)
               : "memory");
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

__device__ inline void arrive(uint64_t& barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(&barrier))
               : "memory");
}

__device__ inline void arrive_and_expect(uint64_t& barrier, int bytes) {
  asm volatile(
      "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(&barrier)),
      "r"(bytes)
      : "memory");
}

__device__ inline int has_ended(uint64_t& barrier, int parity) {
  int result = 0;
  asm volatile(
      "{.reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.b32 %0, 1, 0, p;}"
      : "=r"(result)
      : "r"(shared_address(&barrier)), "r"(parity)
      : "memory");
  return result;
}

__device__ inline void load_box(void* to, const CUtensorMap& map, int3 corner, uint64_t& barrier) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, "
      "%3, %4}], [%5];" ::"r"(shared_address(to)),
      "l"(&map), "r"(corner.x), "r"(corner.y), "r"(corner.z), "r"(shared_address(&barrier))
      : "memory");
}

__device__ inline void store_box(const void* from, const CUtensorMap& map, int3 corner) {
  asm volatile(
      "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%1, {%2, %3, %4}], [%0];" ::"r"(
          shared_address(from)),
      "l"(&map), "r"(corner.x), "r"(corner.y), "r"(corner.z)
      : "memory");
  asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

__device__ inline void wait_for_stores() {
  asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
}
__device__ inline void show_to_copy_engine() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}
__device__ inline void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void finish_products() {
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
}

// `swizzle` is 0 for none, and 1, 2 or 3 for rows of 128, 64 or 32 bytes.
__host__ __device__ constexpr uint64_t descriptor(uint64_t start, uint64_t leading, uint64_t stride,
                                                  uint64_t swizzle) {
  return start >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | swizzle << 62;
}

// Of a tensor of float16 with three axes, whose rows lie `pitch` elements apart.
inline CUtensorMap tensor_map(void* data, uint3 extents, unsigned pitch, uint3 box, int swizzle,
                              bool fills_with_nan = false) {
  void* encode = nullptr;
  cudaDriverEntryPointQueryResult found;
  cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &encode, 12000, cudaEnableDefault,
                                   &found);
  const std::vector<cuuint64_t> sizes{extents.x, extents.y, extents.z};
  const std::vector<cuuint64_t> strides{2 * pitch, 2 * pitch * extents.y};
  const std::vector<cuuint32_t> box_sizes{box.x, box.y, box.z};
  const std::vector<cuuint32_t> steps{1, 1, 1};
  CUtensorMap map;
  const CUresult error = reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(encode)(
      &map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 3, data, sizes.data(), strides.data(),
      box_sizes.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
      static_cast<CUtensorMapSwizzle>(swizzle), CU_TENSOR_MAP_L2_PROMOTION_NONE,
      static_cast<CUtensorMapFloatOOBfill>(fills_with_nan));
  if (error != CUDA_SUCCESS) std::abort();
  return map;
}

template <class T>
T* allocate(size_t count) {
  T* memory = nullptr;
  if (cudaMallocManaged(&memory, count * sizeof(T)) != cudaSuccess) std::abort();
  return memory;
}
