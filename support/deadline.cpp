#include "support/deadline.h"

#include <algorithm>

namespace kvassay::support {

Deadline Deadline::within(double seconds) const {
  Deadline sooner;
  sooner.time_ =
      std::min(time_, Clock::now() + std::chrono::duration_cast<Clock::duration>(Seconds(seconds)));
  return sooner;
}

double Deadline::seconds_left() const {
  if (was_interrupted() && time_ != Clock::time_point::max()) return 0;
  return std::max(Seconds(time_ - Clock::now()).count(), 0.0);
}

}  // namespace kvassay::support
