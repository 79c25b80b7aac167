// What a call needs in order to show a fault, such as exactly 3 requests or a strided input.
#pragma once

#include <cstdint>
#include <limits>
#include <set>
#include <string>
#include <vector>

#include "harness/shrinking/features.h"

namespace kvassay::harness {

// A condition on one feature. It is about a choice if `choices` has any, and else about a number.
struct Need {
  static constexpr int64_t kNoLow = std::numeric_limits<int64_t>::min();
  static constexpr int64_t kNoHigh = std::numeric_limits<int64_t>::max();

  bool operator==(const Need&) const = default;
  bool contains(int64_t value) const;
  bool is_met_by(const Features& features) const;
  std::string text() const;  // Such as "requests = 3".

  std::string feature;
  std::set<std::string> choices = {};
  int64_t low = kNoLow;
  int64_t high = kNoHigh;
  int64_t period = 0;  // If not 0, the range from `low` to `high` comes again at this distance.
  // False if it was only presumed, or most faults have it, as they need at least one token. It then
  // limits what a finding covers, but is not shown and does not tell two faults apart.
  bool is_distinctive = true;
};

using Needs = std::vector<Need>;

bool are_met(const Needs& needs, const Features& features);
// Loosens or drops the needs that `features` do not meet.
void relax(Needs& needs, const Features& features);
// The distinctive needs that are about the layout of tensors.
Needs layout_needs(const Needs& needs);
// Whether two sets of needs look like two forms of one condition.
bool are_alike(const Needs& some, const Needs& others);
// Whether two sets of needs lie on one threshold of a product of sizes, as 12 tokens of 11 heads
// and 26 tokens of 5 do.
bool show_a_product(const Needs& some, const Needs& others);
// For needs that show a product: whether a call reaches it, and meets the rest of `some`.
bool reaches_product(const Features& features, const Needs& some, const Needs& others);
// The distinctive needs in words, or only those about layouts if there are any. May be empty.
std::string describe(const Needs& needs);

}  // namespace kvassay::harness
