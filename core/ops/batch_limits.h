#pragma once

#include <cstdint>

namespace kvassay {

inline constexpr int64_t kMaxBatch = 1 << 20;
inline constexpr int64_t kSglangMaxScatterBatch = 511;
inline constexpr int64_t kSglangMaxPlanBatch = 4096;

}  // namespace kvassay
