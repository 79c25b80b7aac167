#include <cuda_runtime.h>
#include <gmock/gmock.h>

#include "emulator/runtime/emulator.h"

namespace kvassay::emulator {
namespace {

using ::testing::HasSubstr;

constexpr unsigned kAll = 0xffffffff;

// The first race on global memory, whatever the schedule; empty if there is none.
std::string race_of(void (*kernel)(int*), unsigned blocks, unsigned threads) {
  std::vector<std::string> found;
  for (uint64_t seed = 0; seed < 8; ++seed) {
    configure({seed});
    take_races();
    std::vector<int> data(256);
    cudaLaunchConfig_t config{.gridDim = blocks, .blockDim = threads};
    // Twice, since one launch is ordered after another.
    for (int launch = 0; launch < 2; ++launch)
      EXPECT_EQ(cudaLaunchKernelEx(&config, kernel, data.data()), cudaSuccess);
    EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
    const std::vector<Race> races = take_races();
    found.push_back(races.empty() ? "" : races[0].describe());
    EXPECT_EQ(found.back().empty(), found.front().empty()) << "seed " << seed;
  }
  return found.front();
}

__global__ void add_atomically(int* out) { atomicAdd(out, 1); }
__global__ void add_plainly(int* out) { *out += 1; }
__global__ void peek_at_atomic(int* out) { atomicAdd(out, threadIdx.x == 5 ? *out : 1); }
__global__ void write_own_short(int* out) { reinterpret_cast<short*>(out)[threadIdx.x] = 1; }

TEST(Races, ALostAtomicIsSeenThoughTheSumIsRight) {
  EXPECT_EQ(race_of(add_atomically, 3, 64), "");
  EXPECT_THAT(race_of(add_plainly, 1, 2), HasSubstr("a write at races_test.cu:"));
  EXPECT_THAT(race_of(add_plainly, 2, 1), HasSubstr("of another block"));
  EXPECT_THAT(race_of(peek_at_atomic, 1, 32), HasSubstr("an atomic"));
}

TEST(Races, HalvesOfOneWordDoNotConflict) { EXPECT_EQ(race_of(write_own_short, 1, 64), ""); }

enum class Order : uint8_t { kBlock, kWarp, kHalfWarp, kShuffle };

template <Order kOrder, int kDistance>
__global__ void read_neighbour(int* out) {
  out[threadIdx.x] = 1;
  if (kOrder == Order::kBlock) __syncthreads();
  if (kOrder == Order::kWarp) __syncwarp();
  if (kOrder == Order::kHalfWarp) __syncwarp(threadIdx.x % 32 < 16 ? 0xffff : 0xffff0000);
  if (kOrder == Order::kShuffle) __shfl_sync(kAll, 0, 0);
  out[64 + threadIdx.x] = out[threadIdx.x ^ kDistance];
}

TEST(Races, ABarrierOrdersOnlyTheThreadsThatItJoins) {
  EXPECT_EQ(race_of(read_neighbour<Order::kBlock, 32>, 1, 64), "");
  EXPECT_NE(race_of(read_neighbour<Order::kBlock, 32>, 2, 64), "");
  EXPECT_EQ(race_of(read_neighbour<Order::kWarp, 16>, 1, 64), "");
  EXPECT_NE(race_of(read_neighbour<Order::kWarp, 32>, 1, 64), "");
  EXPECT_EQ(race_of(read_neighbour<Order::kHalfWarp, 8>, 1, 64), "");
  EXPECT_NE(race_of(read_neighbour<Order::kHalfWarp, 16>, 1, 64), "");
  EXPECT_NE(race_of(read_neighbour<Order::kShuffle, 1>, 1, 64), "");
}

__global__ void copy_struct(int* out) {
  using Row = std::array<int, 50>;
  reinterpret_cast<Row*>(out)[0] = reinterpret_cast<Row*>(out)[1];
}

TEST(Races, ACopyOfAWholeStructIsSeen) { EXPECT_NE(race_of(copy_struct, 1, 2), ""); }

__global__ void share_the_same_value(int* out) {
  __shared__ int value;
  value = 7;
  __syncthreads();
  out[threadIdx.x] = value;
}

TEST(RacesDeathTest, OneOnSharedMemoryIsAFaultEvenIfTheResultIsRight) {
  EXPECT_DEATH(race_of(share_the_same_value, 1, 2), "a race on shared memory");
}

}  // namespace
}  // namespace kvassay::emulator
