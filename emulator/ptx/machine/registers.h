// A warp's registers. Each holds a value for all 32 lanes, so that an instruction is one short
// loop.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "emulator/runtime/device_limits.h"

namespace kvassay::emulator::ptx {

using Mask = uint32_t;  // A bit for each lane.
inline constexpr Mask kAllLanes = ~Mask{0};

template <class T>
using Lanes = std::array<T, kWarpSize>;

inline void for_each_lane(Mask lanes, const auto& visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
}

inline bool has_lane(Mask lanes, int lane) { return (lanes >> lane & 1) != 0; }

// One of up to 32 bits is narrow. The bits above its own width may hold anything.
struct Register {
  uint32_t index : 31 = 0;
  uint32_t is_wide : 1 = 0;
};

struct Predicate {
  uint32_t index = 0;  // The first one is always true.
  Mask flip = 0;       // All ones if it is negated.
};

template <class T>
using Cell = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

struct Registers {
  template <class T>
  Lanes<Cell<T>>& lanes(Register which) {
    if constexpr (sizeof(T) == 8) {
      return wide[which.index];
    } else {
      return narrow[which.index];
    }
  }

  uint64_t get(Register which, int lane) const {
    return which.is_wide ? wide[which.index][lane] : narrow[which.index][lane];
  }
  void set(Register which, int lane, uint64_t value) {
    if (which.is_wide) {
      wide[which.index][lane] = value;
    } else {
      narrow[which.index][lane] = static_cast<uint32_t>(value);
    }
  }
  void fill(Register which, uint64_t value) {
    which.is_wide ? wide[which.index].fill(value)
                  : narrow[which.index].fill(static_cast<uint32_t>(value));
  }

  template <class T>
  void store(Register which, const Lanes<T>& values, Mask active) {
    Lanes<T>& target = lanes<T>(which);
    if (active == kAllLanes) return void(target = values);
    for_each_lane(active, [&](int lane) { target[lane] = values[lane]; });
  }

  Lanes<uint64_t> widened(Register which) const {
    if (which.is_wide) return wide[which.index];
    Lanes<uint64_t> values;
    std::ranges::copy(narrow[which.index], values.begin());
    return values;
  }
  void store_any_width(Register which, const Lanes<uint64_t>& values, Mask active) {
    if (which.is_wide) return store(which, values, active);
    Lanes<uint32_t> narrowed;
    std::ranges::copy(values, narrowed.begin());
    store(which, narrowed, active);
  }

  Mask get(Predicate which) const { return predicates[which.index] ^ which.flip; }
  void store(Predicate which, Mask values, Mask active) {
    predicates[which.index] = (predicates[which.index] & ~active) | (values & active);
  }

  std::vector<Lanes<uint32_t>> narrow;
  std::vector<Lanes<uint64_t>> wide;
  std::vector<Mask> predicates;
};

}  // namespace kvassay::emulator::ptx
