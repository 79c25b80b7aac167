#pragma once

#include <list>

#include "property_tests/simulator/scenario.h"

namespace kvassay::simulation {

struct Request {
  bool is_prefilling() const { return computed < prompt_length; }
  bool is_finished() const { return std::ssize(tokens) >= final_length; }

  int64_t id;
  int64_t row;
  Integers tokens;  // The prompt, and then what has been sampled.
  int64_t prompt_length;
  int64_t final_length;
  bool publishes_early;  // To the cache: as its pages fill, and not only at its end.
  int64_t computed = 0;  // The tokens that have KV.
  int64_t planned = 0;   // Those that this step's pass adds.
  Integers pages = {};
  int64_t cached_pages = 0;  // Its first ones, which are the cache's.
  int64_t lost_page = -1;    // The index of one that a fault has given away.
};

using Requests = std::list<Request>;
using Batch = std::vector<Request*>;

}  // namespace kvassay::simulation
