#pragma once

#include <string_view>

#include "bench/results.h"
#include "bench/run/subject.h"

namespace kvassay::bench {

// Warms the clock up, and has Google Benchmark sample it. Passes on what the clock throws.
Timing sample(std::string_view subject, const Clock& clock);

}  // namespace kvassay::bench
