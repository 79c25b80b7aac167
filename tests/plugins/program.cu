// A whole program, for the tests of `kvassay exec`. Its argument names a fault to plant.
#include <cstdio>
#include <string>
#include <vector>

namespace {

constexpr int kCount = 1000;
constexpr int kThreads = 256;

__global__ void add_one(int* values, int count) {
  const int index = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (index < count) values[index] += 1;  // Line: adding
}

__global__ void add_up(const int* values, int* total, bool is_atomic) {
  const int index = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (index >= kCount) return;
  if (is_atomic) {
    atomicAdd(total, values[index]);
  } else {
    *total += values[index];  // Line: summing
  }
}

__global__ void race_twice(int* values) {
  values[0] = static_cast<int>(blockIdx.x);  // Line: first race
  values[1] = static_cast<int>(blockIdx.x);  // Line: second race
}

__global__ void unknown(int* values) { asm volatile("fns.b32 %0, 1, 0, 1;" : "=r"(*values)); }

}  // namespace

int main(int argc, char** argv) {
  const std::string fault = argc > 1 ? argv[1] : "";
  const std::vector<int> ones(kCount, 1);
  int* values = nullptr;
  int* total = nullptr;
  cudaStream_t stream = nullptr;
  cudaMalloc(&values, kCount * sizeof(int));
  cudaMallocManaged(&total, sizeof(int));
  cudaStreamCreate(&stream);
  cudaMemcpy(values, ones.data(), kCount * sizeof(int), cudaMemcpyHostToDevice);
  *total = 0;
  if (fault == "long_fill" && cudaMemset(values, 0, kCount * sizeof(int) + 1) != cudaSuccess)
    return 4;

  constexpr int kBlocks = (kCount + kThreads - 1) / kThreads;
  if (fault.find("unknown") != std::string::npos) unknown<<<1, 1>>>(values);
  for (int i = 0; i < 2 && fault == "two_races"; ++i) race_twice<<<3, 1>>>(values);
  const int excess = fault.find("overrun") != std::string::npos ? 1 : 0;
  add_one<<<kBlocks, kThreads, 0, stream>>>(values, kCount + excess);
  add_up<<<kBlocks, kThreads>>>(values, total, fault != "race");
  cudaDeviceSynchronize();
  std::printf("The total is %d.\n", *total);
  return fault == "fails" ? 3 : 0;
}
