// Holds the failures that wait to be examined, in a bounded amount of memory. It prefers the
// unusual ones, so that a rare fault is not lost among the failures of a common one.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "campaign/findings/cause.h"

namespace kvassay::campaign {

class FailurePool {
 public:
  struct Sample {
    Failure failure;
    Observation seen;
    int64_t hits = 1;  // Also counts the similar failures that were not kept.
  };

  // Returns the new sample if it is the first of its op with that symptom, and otherwise null.
  const Sample* add(Failure failure, Observation seen);

  // Returns the samples with valid calls first, and the smallest first among those. They stay in
  // the pool until they are removed.
  std::vector<const Sample*> in_order() const;
  void remove(const Sample* sample);
  int64_t symptom_count() const { return std::ssize(groups_); }

 private:
  struct Group {
    std::list<Sample> samples;
    // Each feature that a sample has had, with its value rounded.
    std::set<std::pair<std::string, std::string>> values_seen;
  };
  using Key = std::pair<std::string, Symptom>;

  std::map<Key, Group> groups_;
  int64_t bytes_ = 0;
};

}  // namespace kvassay::campaign
