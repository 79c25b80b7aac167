// Something that is timed. The harness checks it as a backend, and then its clocks repeat that
// call.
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
  std::function<double()> microseconds;  // Makes the call again, and tells how long one took.
};

class Subject : public harness::Backend {
 public:
  // For the call that has just run, while its image lives. They take over its memory.
  virtual std::vector<Clock> take_clocks() = 0;
};

double wall_microseconds(const std::function<void()>& work);

// Its only limit is how fast one thread copies memory that no cache holds.
Ceilings measure_host_ceilings();

std::unique_ptr<Subject> make_reference_subject();

}  // namespace kvassay::bench
