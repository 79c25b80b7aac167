// A small engine: requests with tokens and slots, over one canary buffer and its KV sources.
#pragma once

#include "property_tests/property.h"

namespace kvassay::properties {

class CanaryWorld {
 public:
  explicit CanaryWorld(Draw& draw);

  const Integers& lengths() const { return lengths_; }
  Integers zeros() const { return Integers(lengths_.size()); }
  int64_t total() const { return starts_.back(); }
  int64_t slot(int64_t request, int64_t position) const {
    return slots_.at(starts_.at(request) + position);
  }

  // Every call has the same shapes as the others of its op, and its buffers lie in named storages.
  Case plan(const Integers& prefixes, const Integers& ends, int64_t verify_capacity) const;
  Case write(const Integers& prefixes,
             const Integers& ends) const;  // Its plan is the last one made.
  Case verify(int64_t verify_capacity) const;
  // Each storage keeps its values only in the first call that has it.
  static Case sequence(std::vector<Case> calls);

 private:
  Case with_context(const char* op) const;

  Integers lengths_;
  Integers starts_;
  Integers slots_;
  TensorData tokens_;
  Case context_;
};

}  // namespace kvassay::properties
