#pragma once

#include <string_view>

#include "bench/results.h"
#include "bench/run/subject.h"

namespace kvassay::bench {

// Warms the clock up, and has Google Benchmark sample it. Rethrows whatever the clock throws.
Timing sample(std::string_view subject, const Clock& clock);

}  // namespace kvassay::bench
