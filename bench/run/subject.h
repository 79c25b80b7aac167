// A subject is something that is timed. The harness first checks it as a backend, and then the
// subject's clocks repeat that call.
#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "bench/results.h"
#include "harness/backends/backend.h"

namespace kvassay::bench {

struct Clock {
  std::string_view name;
  std::function<double()> microseconds;  // Repeats the call, and returns the time of one call.
};

class Subject : public harness::Backend {
 public:
  // Returns clocks for the call that has just run. They take over the call's memory, and are valid
  // while its image lives.
  virtual std::vector<Clock> take_clocks() = 0;
};

double wall_microseconds(const std::function<void()>& work);

// The only limit that is measured on a host is how fast one thread copies, for each size of copy.
Ceilings measure_host_ceilings();

std::unique_ptr<Subject> make_reference_subject();

}  // namespace kvassay::bench
