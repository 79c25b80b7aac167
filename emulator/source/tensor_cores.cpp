// The warp-wide matrix instructions, with the fragments that the PTX manual gives them.
#include <emulator_hooks.h>

#include <bit>
#include <cmath>
#include <utility>

#include "core/float16.h"
#include "emulator/runtime/fault.h"
#include "emulator/source/block.h"
#include "emulator/source/shared_memory.h"

namespace kvassay::emulator {
namespace {

constexpr unsigned kWholeWarp = 0xffffffff;

uint16_t half_of(uint32_t word, int which) { return word >> (16 * which); }

struct LoadLane {
  std::array<uint32_t, 4> row;
  uint32_t* words;
};

template <bool kTransposes>
void deal_matrices(const LaneOperands& operands, unsigned /*mask*/) {
  const auto lane_at = [&](int index) { return static_cast<LoadLane*>(operands[index]); };
  for (int matrix = 0; matrix < 4; ++matrix) {
    const auto element = [&](int row, int column) -> uint32_t {
      if (kTransposes) std::swap(row, column);
      return half_of(lane_at(8 * matrix + row)->row[column / 2], column % 2);
    };
    for (int lane = 0; lane < kWarpSize; ++lane)
      lane_at(lane)->words[matrix] =
          element(lane / 4, lane % 4 * 2) | element(lane / 4, lane % 4 * 2 + 1) << 16;
  }
}

struct ProductLane {
  float* sums;
  const uint32_t* left;
  const uint32_t* right;
};

// Tensor cores round toward zero, though an overflow is infinite.
float truncated(double sum) {
  const auto nearest = static_cast<float>(sum);
  if (!std::isfinite(nearest) || std::abs(nearest) <= std::abs(sum)) return nearest;
  return std::bit_cast<float>(std::bit_cast<uint32_t>(nearest) - 1);
}

template <const Float16Format& kFormat>
void multiply(const LaneOperands& operands, unsigned /*mask*/) {
  constexpr int kDepth = 16;
  std::array<std::array<double, kDepth>, 16> left{};
  std::array<std::array<double, 8>, kDepth> right{};
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const auto& given = *static_cast<ProductLane*>(operands[lane]);
    for (int i = 0; i < 8; ++i)
      left[lane / 4 + i / 2 % 2 * 8][lane % 4 * 2 + i % 2 + i / 4 * 8] =
          kFormat.decode(half_of(given.left[i / 2], i % 2));
    for (int i = 0; i < 4; ++i)
      right[lane % 4 * 2 + i % 2 + i / 2 * 8][lane / 4] =
          kFormat.decode(half_of(given.right[i / 2], i % 2));
  }
  for (int row = 0; row < 16; ++row) {
    std::array<double, 8> products{};
    for (int depth = 0; depth < kDepth; ++depth) {
      for (int column = 0; column < 8; ++column)
        products[column] += left[row][depth] * right[depth][column];
    }
    for (int column = 0; column < 8; ++column) {
      float& sum = static_cast<ProductLane*>(operands[row % 8 * 4 + column / 2])
                       ->sums[row / 8 * 2 + column % 2];
      sum = truncated(sum + products[column]);
    }
  }
}

constexpr Collective kLoad{"ldmatrix", deal_matrices<false>};
constexpr Collective kLoadTransposed{"ldmatrix.trans", deal_matrices<true>};
constexpr Collective kFloat16Product{"mma.sync of float16", multiply<kFloat16>};
constexpr Collective kBfloat16Product{"mma.sync of bfloat16", multiply<kBfloat16>};

}  // namespace

void load_matrices(uint32_t* words, const void* row, std::array<uint32_t, 4> elements,
                   bool transposes, Site site) {
  if (!is_shared_memory(row) || reinterpret_cast<uintptr_t>(row) % sizeof(elements) != 0)
    fault("a row for ldmatrix must lie in shared memory, aligned to 16 bytes");
  LoadLane lane{elements, words};
  join_collective(transposes ? kLoadTransposed : kLoad, kWholeWarp, &lane, site);
}

void multiply_add(float* sums, const uint32_t* left, const uint32_t* right, bool is_bfloat16,
                  Site site) {
  ProductLane lane{sums, left, right};
  join_collective(is_bfloat16 ? kBfloat16Product : kFloat16Product, kWholeWarp, &lane, site);
}

}  // namespace kvassay::emulator
