// Launches that only Hopper has: in clusters, and ahead of the end of the launch before. The
// argument chooses one. It prints CUDA's error, and the value that the launch has stored.
#include <cuda_runtime.h>

#include <cstdio>
#include <string_view>

namespace {

constexpr int kValue = 7;
constexpr int kLineWords = 32;

__global__ void __cluster_dims__(2) in_pairs(int* out) {
  if (blockIdx.x == 1) *out = kValue;
}

__global__ void __cluster_dims__(2) asking_for_rank(int* out) {
  if (__clusterRelativeBlockRank() == 1) *out = kValue;
}

enum Order : unsigned char { kFenceThenTrigger, kFenceThenExit, kTriggerThenFence, kNoFence };

__global__ void publish(int* message, Order order) {
  *message = kValue;
  if (order == kFenceThenTrigger || order == kFenceThenExit) __threadfence();
  if (order != kFenceThenExit) asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
  if (order == kTriggerThenFence) __threadfence();
}

__global__ void read_early(const volatile int* message, int* out) {
  const int value = *message;
  asm volatile("griddepcontrol.wait;" ::: "memory");
  *out = value;
}

__global__ void read_discarded(int* line, int* out) {
  *line = kValue;
  asm volatile("discard.global.L2 [%0], 128;" ::"l"(line) : "memory");
  *out = *line;
}

void publish_and_read(int* message, int* out, Order order) {
  publish<<<1, 1>>>(message, order);
  cudaLaunchAttribute overlap{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{.gridDim = 1, .blockDim = 1, .attrs = &overlap, .numAttrs = 1};
  cudaLaunchKernelEx(&config, read_early, message, out);
}

}  // namespace

int main(int count, char** arguments) {
  const std::string_view launch = count > 1 ? arguments[1] : "";
  int* line = nullptr;
  cudaMalloc(&line, 2 * kLineWords * sizeof(int));
  cudaMemset(line, 0, 2 * kLineWords * sizeof(int));
  int* out = line + kLineWords;
  if (launch == "pairs") in_pairs<<<4, 1>>>(out);
  if (launch == "half_a_pair") in_pairs<<<3, 1>>>(out);
  if (launch == "rank") asking_for_rank<<<2, 1>>>(out);
  if (launch == "discard") read_discarded<<<1, 1>>>(line, out);
  if (launch == "fence_then_trigger") publish_and_read(line, out, kFenceThenTrigger);
  if (launch == "fence_then_exit") publish_and_read(line, out, kFenceThenExit);
  if (launch == "trigger_then_fence") publish_and_read(line, out, kTriggerThenFence);
  if (launch == "no_fence") publish_and_read(line, out, kNoFence);
  const cudaError_t error = cudaGetLastError();
  int value = 0;
  cudaMemcpy(&value, out, sizeof(value), cudaMemcpyDeviceToHost);
  std::printf("%s %d\n", cudaGetErrorName(error), value);
}
