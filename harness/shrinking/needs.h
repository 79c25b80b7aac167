// What a call needs in order to show a fault, such as exactly 3 requests or a strided input.
#pragma once

#include <cstdint>
#include <limits>
#include <set>
#include <string>
#include <vector>

#include "harness/shrinking/features.h"

namespace kvassay::harness {

// A condition on one feature of a call. If `choices` is not empty, the feature must be one of
// those. Otherwise it is a number, and must lie from `low` to `high`.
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
  int64_t period = 0;  // If not 0, the range from `low` to `high` repeats with this period.
  // False if the need was only presumed, or if most faults have it, such as needing at least one
  // token. Such a need still limits which failures a finding covers, but it is not shown, and is
  // not used to tell two faults apart.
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
// Whether two sets of needs look like one threshold on a product of sizes, such as 12 tokens of 11
// heads, and 26 tokens of 5 heads.
bool show_a_product(const Needs& some, const Needs& others);
// For two sets of which show_a_product() is true: whether a call's sizes reach that product, and
// the call meets the other needs in `some`.
bool reaches_product(const Features& features, const Needs& some, const Needs& others);
// Puts the distinctive needs into words, for a finding's title. If some are about layouts, only
// those are given. The text may be empty.
std::string describe(const Needs& needs);

}  // namespace kvassay::harness
