// Runs forms of wgmma, wmma, mbarrier and the bulk copies, and prints a digest of each one's
// result. Its factors are small integers, so every sum is exact. tests/python/hopper_results.txt
// holds what it has printed on an H100.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <mma.h>

#include <algorithm>
#include <array>
#include <random>
#include <string>

#include "hopper.cuh"

namespace {

constexpr int kBytes = 40 << 10;
constexpr int kWarpgroup = 128;

uint4* const input = allocate<uint4>(kBytes / sizeof(uint4));
uint32_t* const output = allocate<uint32_t>(kBytes / sizeof(uint32_t));

template <class T>
void fill_input(int range = 5) {
  std::mt19937 random(1);
  std::generate_n(reinterpret_cast<T*>(input), kBytes / sizeof(T), [&] {
    return static_cast<T>(static_cast<float>(static_cast<int>(random() % range) - range / 2));
  });
}

// The sign of a sum of zero is left open.
void print_digest(const std::string& name, uint32_t negative_zero = 0) {
  if (cudaDeviceSynchronize() != cudaSuccess) std::abort();
  uint64_t digest = 0;
  for (size_t i = 0; i < kBytes / sizeof(uint32_t); ++i) {
    digest = (digest + (output[i] == negative_zero ? 0 : output[i]) + 1) * 0x9E3779B97F4A7C15 ^
             digest >> 29;
    output[i] = 0;
  }
  std::printf("%s %016llx\n", name.c_str(), static_cast<unsigned long long>(digest));
}

__device__ void stage(uint4* shared, const uint4* from) {
  for (unsigned i = threadIdx.x; i < kBytes / sizeof(uint4); i += blockDim.x) shared[i] = from[i];
  show_to_copy_engine();
  __syncthreads();
}

// Each form gets 64 sums, of which it may use fewer. %64 and %65 are descriptors, %66 to %69 hold a
// fragment of A, and the predicate `adds` is false the first time.
#define FOUR(i) "+r"(sums[i]), "+r"(sums[(i) + 1]), "+r"(sums[(i) + 2]), "+r"(sums[(i) + 3])
#define SIXTEEN(i) FOUR(i), FOUR((i) + 4), FOUR((i) + 8), FOUR((i) + 12)
#define SUMS_4 " {%0, %1, %2, %3}, "
#define SUMS_8 " {%0, %1, %2, %3, %4, %5, %6, %7}, "
#define SUMS_64                                                                                  \
  " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, " \
  "%20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, %36, %37, "   \
  "%38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, %53, %54, %55, "   \
  "%56, %57, %58, %59, %60, %61, %62, %63}, "
#define FORM(number, text)                                                                      \
  if constexpr (kForm == (number))                                                              \
  asm volatile("{.reg .pred adds; setp.ne.b32 adds, %70, 0; wgmma.mma_async.sync.aligned." text \
               ";}"                                                                             \
               : SIXTEEN(0), SIXTEEN(16), SIXTEEN(32), SIXTEEN(48)                              \
               : "l"(a + step * 2), "l"(b + step * 2), "r"(own.x), "r"(own.y), "r"(own.z),      \
                 "r"(own.w), "r"(step))

template <int kForm>
__global__ void multiply(const uint4* from, uint32_t* to, uint64_t a, uint64_t b) {
  __shared__ __align__(1024) uint4 shared[kBytes / sizeof(uint4)];
  stage(shared, from);
  a += shared_address(shared) >> 4;
  b += shared_address(shared) >> 4;
  const uint4 own = from[threadIdx.x];
  uint32_t sums[64];
  for (uint32_t& sum : sums) sum = 0x40004000;
  begin_products();
#pragma unroll
  for (int step = 0; step < 2; ++step) {
    FORM(0, "m64n128k16.f32.f16.f16" SUMS_64 "%64, %65, adds, 1, 1, 0, 0");
    FORM(1, "m64n128k16.f32.f16.f16" SUMS_64 "%64, %65, adds, -1, 1, 1, 0");
    FORM(2, "m64n128k16.f32.bf16.bf16" SUMS_64 "%64, %65, adds, 1, 1, 0, 1");
    FORM(3, "m64n128k16.f32.bf16.bf16" SUMS_64 "{%66, %67, %68, %69}, %65, adds, -1, -1, 1");
    FORM(4, "m64n16k16.f16.f16.f16" SUMS_4 "{%66, %67, %68, %69}, %65, adds, 1, 1, 0");
    FORM(5, "m64n16k8.f32.tf32.tf32" SUMS_8 "{%66, %67, %68, %69}, %65, adds, 1, 1");
    FORM(6, "m64n16k8.f32.tf32.tf32" SUMS_8 "%64, %65, adds, 1, -1");
    FORM(7, "m64n16k32.f32.e4m3.e4m3" SUMS_8 "%64, %65, adds, 1, 1");
    FORM(8, "m64n16k32.f32.e5m2.e5m2" SUMS_8 "{%66, %67, %68, %69}, %65, adds, 1, 1");
    FORM(9, "m64n16k32.s32.s8.u8" SUMS_8 "%64, %65, adds");
  }
  finish_products();
  asm volatile("" : SIXTEEN(0), SIXTEEN(16), SIXTEEN(32), SIXTEEN(48)::"memory");
  for (int i = 0; i < 64; ++i) to[threadIdx.x * 64 + i] = sums[i];
}

template <int kForm, class T>
void try_product() {
  fill_input<T>();
  for (const auto& [swizzle, leading, stride] :
       std::initializer_list<std::array<int, 3>>{{0, 128, 256},
                                                 {0, 2048, 128},
                                                 {1, 2048, 1024},
                                                 {1, 1024, 2048},
                                                 {2, 1024, 512},
                                                 {2, 512, 2048},
                                                 {3, 512, 256},
                                                 {3, 256, 2048}}) {
    multiply<kForm><<<1, kWarpgroup>>>(input, output, descriptor(1024, leading, stride, swizzle),
                                       descriptor(3072, leading, stride, swizzle));
    print_digest("wgmma-" + std::to_string(kForm) + "/swizzle-" + std::to_string(swizzle) + "/" +
                     std::to_string(leading),
                 0x80000000);
  }
}

template <class Stored, class Factor, class Sum, int kDepth, class LayoutA, class LayoutB>
__global__ void multiply_fragments(const Stored* from, Sum* to) {
  using namespace nvcuda::wmma;
  fragment<matrix_a, 16, 16, kDepth, Factor, LayoutA> a;
  fragment<matrix_b, 16, 16, kDepth, Factor, LayoutB> b;
  fragment<accumulator, 16, 16, kDepth, Sum> sums;
  load_matrix_sync(a, from, 32);
  load_matrix_sync(b, from + 1024, 48);
  fill_fragment(sums, Sum(300));
  mma_sync(sums, a, b, sums);
  store_matrix_sync(to, sums, 24, mem_row_major);
  __syncwarp();
  load_matrix_sync(sums, to, 24, mem_col_major);
  for (int i = 0; i < sums.num_elements; ++i) to[1024 + threadIdx.x * 8 + i] = sums.x[i];
}

template <class Stored, class Factor, class Sum, int kDepth>
void try_fragments(const std::string& name) {
  using nvcuda::wmma::col_major;
  using nvcuda::wmma::row_major;
  fill_input<Stored>();
  for (const auto kernel :
       {multiply_fragments<Stored, Factor, Sum, kDepth, row_major, col_major>,
        multiply_fragments<Stored, Factor, Sum, kDepth, col_major, row_major>}) {
    kernel<<<1, 32>>>(reinterpret_cast<Stored*>(input), reinterpret_cast<Sum*>(output));
    print_digest("wmma/" + name);
  }
}

constexpr int kBoxRoom = 8192;

__global__ void load_one_box(const __grid_constant__ CUtensorMap map, int3 corner, int bytes,
                             uint32_t* to) {
  __shared__ __align__(1024) uint32_t shared[kBoxRoom / 4];
  __shared__ uint64_t barrier;
  for (uint32_t& word : shared) word = 7;
  initialise(barrier, 1);
  arrive_and_expect(barrier, bytes);
  // The swizzle follows the address, and not the start of the box.
  load_box(shared + 64, map, corner, barrier);
  while (has_ended(barrier, 0) == 0) {
  }
  for (const uint32_t word : shared) *to++ = word;
}

__global__ void store_one_box(const __grid_constant__ CUtensorMap map, int3 corner,
                              const uint4* from) {
  __shared__ __align__(1024) uint4 shared[kBytes / sizeof(uint4)];
  stage(shared, from);
  if (threadIdx.x > 0) return;
  store_box(shared + 8, map, corner);
  wait_for_stores();
}

void try_boxes() {
  constexpr uint3 kExtents{101, 13, 3};
  constexpr unsigned kPitch = 112;
  fill_input<half>(1001);
  for (const auto& [swizzle, width] : std::initializer_list<std::array<int, 2>>{
           {0, 8}, {0, 72}, {1, 16}, {2, 32}, {3, 64}, {1, 8}, {2, 16}, {3, 32}, {3, 24}}) {
    const uint3 box{static_cast<unsigned>(width), 10, 2};
    for (const int3 corner : {int3{8, 1, 0}, int3{96, 7, 2}, int3{-8, -3, -1}}) {
      const std::string name = "/swizzle-" + std::to_string(swizzle) + "/" + std::to_string(width) +
                               "/at-" + std::to_string(corner.x);
      load_one_box<<<1, 1>>>(tensor_map(input, kExtents, kPitch, box, swizzle, width == 32), corner,
                             2 * width * 10 * 2, output);
      print_digest("load" + name);
      if (corner.x < 0) continue;
      store_one_box<<<1, 32>>>(tensor_map(output, kExtents, kPitch, box, swizzle), corner, input);
      print_digest("store" + name);
    }
  }
}

// After each step it notes whether the first phase of either parity has ended.
__global__ void step_through_phases(const uint4* from, uint32_t* to) {
  __shared__ __align__(16) uint4 shared[4];
  __shared__ uint64_t barrier;
  const uint32_t at = shared_address(&barrier);
  const uint32_t data = shared_address(shared);
  uint32_t* notes = to + 16;
  uint64_t state = 0;
  const auto note = [&] {
    // A copy takes time on a GPU, and comes only when it is waited for on the machine.
    __nanosleep(100'000);
    has_ended(barrier, 1);
    for (int parity = 0; parity < 2; ++parity)
      asm volatile(
          "{.reg .pred p; mbarrier.test_wait.parity.shared::cta.b64 p, [%1], %2; selp.b32 %0, 1, "
          "0, p;}"
          : "=r"(*notes++)
          : "r"(at), "r"(parity)
          : "memory");
  };
#define STEP(text)                                                                      \
  asm volatile(text : "+l"(state) : "r"(at), "r"(data), "l"(from), "l"(to) : "memory"); \
  note()
  initialise(barrier, 3);
  STEP("mbarrier.arrive.shared::cta.b64 %0, [%1], 2;");
  STEP("mbarrier.expect_tx.shared::cta.b64 [%1], 32;");
  STEP("mbarrier.arrive_drop.shared::cta.b64 _, [%1];");
  STEP("mbarrier.complete_tx.shared::cta.b64 [%1], 32;");
  asm volatile(
      "{.reg .pred p; mbarrier.test_wait.shared::cta.b64 p, [%1], %2; selp.b32 %0, 1, 0, p;}"
      : "=r"(*notes++)
      : "r"(at), "l"(state)
      : "memory");
  STEP("cp.async.ca.shared.global [%2], [%3], 16; cp.async.mbarrier.arrive.shared.b64 [%1];");
  STEP(
      "cp.async.ca.shared.global [%2+16], [%3+16], 16; cp.async.mbarrier.arrive.noinc.shared.b64 "
      "[%1];");
  STEP("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%1], 32;");
  STEP(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%2+32], [%3+64], 32, "
      "[%1];");
  show_to_copy_engine();
  STEP("cp.async.bulk.global.shared::cta.bulk_group [%4], [%2], 64; cp.async.bulk.commit_group;");
  wait_for_stores();
}

}  // namespace

int main() {
  std::fill_n(output, kBytes / sizeof(uint32_t), 0);
  try_product<0, half>();
  try_product<1, half>();
  try_product<2, nv_bfloat16>();
  try_product<3, nv_bfloat16>();
  try_product<4, half>();
  try_product<5, float>();
  try_product<6, float>();
  try_product<7, __nv_fp8_e4m3>();
  try_product<8, __nv_fp8_e5m2>();
  try_product<9, int8_t>();
  try_fragments<half, half, float, 16>("f16");
  try_fragments<half, half, half, 16>("f16-sums");
  try_fragments<nv_bfloat16, nv_bfloat16, float, 16>("bf16");
  try_fragments<signed char, signed char, int, 16>("s8");
  try_fragments<float, nvcuda::wmma::precision::tf32, float, 8>("tf32");
  try_boxes();
  step_through_phases<<<1, 1>>>(input, output);
  print_digest("mbarrier");
}
