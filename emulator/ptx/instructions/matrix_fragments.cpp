#include "emulator/ptx/instructions/matrix_fragments.h"

#include <immintrin.h>

#include <cstring>

#include "emulator/ptx/instructions/half_floats.h"

namespace kvassay::emulator::ptx {
namespace {

[[gnu::target("avx2,f16c,fma"), gnu::flatten]] auto with_avx2(const auto& compute) {
  return compute();
}

// Every processor that has these two has F16C too.
const bool has_avx2 =
    (__builtin_cpu_init(), __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"));

// Runs a copy of `compute` that is compiled for AVX2, if the processor has that.
auto with_widest_vectors(const auto& compute) { return has_avx2 ? with_avx2(compute) : compute(); }

[[gnu::target("avx2,f16c")]] WidePiece widened_with_f16c(const HalfPiece& piece) {
  WidePiece values;
  for (size_t first = 0; first < piece.size(); first += 4) {
    const __m128i halves = _mm_loadu_si64(&piece[first]);
    _mm256_storeu_pd(&values[first], _mm256_cvtps_pd(_mm_cvtph_ps(halves)));
  }
  return values;
}

}  // namespace

WidePiece widened(const HalfPiece& piece, const FloatFormat& format) {
  if (format == kHalf && has_avx2) return widened_with_f16c(piece);
  return with_widest_vectors([&] {
    WidePiece values;
    if (format == kHalf) {
      std::ranges::transform(piece, values.begin(), [](uint16_t bits) { return from_half(bits); });
    } else {
      std::ranges::transform(piece, values.begin(),
                             [](uint16_t bits) { return from_brain_float(bits); });
    }
    return values;
  });
}

// A product of two elements is exact in a double, so fusing it with the sum changes no result.
Product product_of(const LeftFactor& left, const RightFactor& right, size_t depth) {
  return with_widest_vectors([&] {
#pragma clang fp contract(on)
    using Row [[gnu::vector_size(kPiece * sizeof(double))]] = double;
    constexpr size_t kRowsAtOnce = 4;
    Product product;
    for (size_t first = 0; first < kRows; first += kRowsAtOnce) {
      std::array<Row, kRowsAtOnce> sums{};
      for (size_t k = 0; k < depth; ++k) {
        Row line;
        std::memcpy(&line, right[k].data(), sizeof(line));
        for (size_t row = 0; row < kRowsAtOnce; ++row) sums[row] += left[first + row][k] * line;
      }
      std::memcpy(&product[first * kPiece], &sums, sizeof(sums));
    }
    return product;
  });
}

void Sums::add_in_singles(Registers& registers, const Product& product, const Sums& addend) const {
  const auto sums = with_widest_vectors([&] {
    std::array<Lanes<uint32_t>, 4> sums;
    for (size_t half = 0; half < 2; ++half) {
      const double* products = &product[half * kPiece * kPiece];
      const Lanes<uint32_t>& even = registers.lanes<uint32_t>(addend.cells[2 * half]);
      const Lanes<uint32_t>& odd = registers.lanes<uint32_t>(addend.cells[2 * half + 1]);
      const auto sum = [](uint32_t old, double more) {
        return to_cell(static_cast<float>(std::bit_cast<float>(old) + more));
      };
      for (size_t lane = 0; lane < kWarpSize; ++lane) {
        sums[2 * half][lane] = sum(even[lane], products[2 * lane]);
        sums[2 * half + 1][lane] = sum(odd[lane], products[2 * lane + 1]);
      }
    }
    return sums;
  });
  for (size_t i = 0; i < sums.size(); ++i) registers.lanes<uint32_t>(cells[i]) = sums[i];
}

}  // namespace kvassay::emulator::ptx
