// Finds the values of one number, such as a size, at which a call fails.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "harness/shrinking/probing.h"

namespace kvassay::harness {

using MaybeCase = std::optional<Case>;

// One number of a call that an experiment can change. `set` returns the call with a new value,
// which must differ from `value` by a multiple of `step`.
struct Knob {
  std::string feature;
  int64_t value;
  std::function<MaybeCase(int64_t)> set;
  int64_t step = 1;
};

class RangeSearch {
 public:
  struct FaultTraits {
    bool is_failing_slow = false;  // If failing calls are slow, fewer values are tried.
    bool has_floats = false;       // The fault may be a small error, which fades in a large call.
  };

  RangeSearch(std::function<Outcome(const MaybeCase&)> outcome_of, FaultTraits traits)
      : outcome_of_(std::move(outcome_of)), traits_(traits) {}

  // Returns the low end of the run of failing values around the knob's own value, or nothing if no
  // smaller value passes.
  std::optional<int64_t> find_least(const Knob& knob) const;
  // Returns the range of failing values that starts at `low`, the result of find_least(), or
  // nothing if no value passes. Each of `roomy_knobs` sets the same number as `knob`, but also
  // grows another size that may cap it.
  std::optional<Need> find_range(const Knob& knob, std::optional<int64_t> low,
                                 std::vector<Knob> roomy_knobs = {}) const;

 private:
  bool fails(const MaybeCase& call) const { return outcome_of_(call) == Outcome::kFails; }
  bool passes(const MaybeCase& call) const { return outcome_of_(call) == Outcome::kPasses; }

  int64_t bisect(const Knob& knob, int64_t failing, int64_t passing) const;
  int64_t find_end_of_failures(const Knob& knob, int64_t failing, int64_t passing) const;
  std::optional<int64_t> find_edge(const Knob& knob, const Integers& values) const;
  Integers smaller_values(const Knob& knob) const;
  Integers larger_values(const Knob& knob) const;
  int64_t find_period(const Knob& knob, const Need& range) const;
  bool is_where_an_error_fades(const Knob& knob, int64_t high) const;
  std::optional<int64_t> find_hidden_edge(const Knob& roomy) const;

  std::function<Outcome(const MaybeCase&)> outcome_of_;
  FaultTraits traits_;
};

}  // namespace kvassay::harness
