// What guides libFuzzer: the branches that kernels take, and how near their comparisons come.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace kvassay::emulator::ptx {

__attribute__((used, section("__libfuzzer_extra_counters"))) inline std::array<uint8_t, 1 << 14>
    coverage_counters;

// `outcome` is under 128.
inline void note_coverage(size_t kernel_seed, uint32_t pc, unsigned outcome) {
  constexpr size_t kSpacing = 131;
  coverage_counters[(kernel_seed + pc * kSpacing + outcome) % coverage_counters.size()] = 1;
}

}  // namespace kvassay::emulator::ptx
