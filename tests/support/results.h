#pragma once

#include "bench/results.h"

namespace kvassay::testing {

// Samples that lie evenly within `spread` of the median.
inline bench::Timing timing(std::string_view subject, std::string_view clock, double median,
                            double spread = 0.004) {
  bench::Timing result{std::string(subject), std::string(clock), {}};
  for (int step = -5; step <= 5; ++step) result.samples.push_back(median * (1 + spread * step / 4));
  return result;
}

// Workloads "w0", "w1" and so on, each twice as fast as its peer by the events' clock.
inline bench::Results some_results(int workloads = 8) {
  bench::Results results{.gpu = "A GPU",
                         .cpu = "A CPU",
                         .caller = "Python",
                         .peer = "sglang",
                         .versions = {{"torch", "2.11"}},
                         .ceilings = bench::Ceilings{1, 0.03, 3e6, 5e4}};
  for (int i = 0; i < workloads; ++i) {
    const double time = 10.0 * (i + 1);
    results.rows.push_back(
        {"w" + std::to_string(i),
         1.5,
         {.device_bytes = 15'000'000},
         {timing(bench::kOurs, bench::kWarm, time), timing(bench::kOurs, bench::kWall, time + 20),
          timing("sglang", bench::kWarm, 2 * time)}});
  }
  return results;
}

}  // namespace kvassay::testing
