// What `kvassay simulate` asks of a simulator program, in its one argument, and its exit statuses.
#pragma once

#include <nlohmann/json.hpp>

#include "property_tests/simulator/scenario.h"

namespace kvassay::simulation {

inline constexpr size_t kScheduleBytes = 256;

struct Order {
  Fault fault = Fault::kNone;
  Site site = {};
  int64_t steps = 1000;
  uint64_t seed = 0;
  int64_t runs = 0;                    // To sum up. With none, one run is shown.
  std::vector<uint8_t> schedule = {};  // If there is one, it decides all of the above.
  int64_t fuzz_seconds = 0;
  std::string artifact = {};  // Where libFuzzer is to leave a schedule that fails.
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Site, group, half, layer, byte)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Order, fault, site, steps, seed, runs, schedule, fuzz_seconds,
                                   artifact)

// Not 1 and 2, which a sanitizer and a shell use.
inline constexpr int kFound = 11;
inline constexpr int kUnproven = 12;

}  // namespace kvassay::simulation
