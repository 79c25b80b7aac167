// Chooses the sizes of a declared op's calls, so that all of its constraints hold together.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/declared/spec.h"
#include "harness/generation/draw.h"

namespace kvassay::harness {

inline constexpr int64_t kMostValuesInACall = 1 << 25;

class SizeSearch {
 public:
  // `bounds` are a kernel's limits, which narrow what the spec allows. They may be null.
  SizeSearch(const Spec& spec, const Bounds* bounds);

  // Returns nothing if the search finds no valid sizes.
  std::optional<Sizes> draw_sizes(Draw& draw) const;
  // Sets the size `name` to `value`, and changes the others as little as needed to make the sizes
  // valid. Returns nothing if that fails.
  std::optional<Sizes> with_kept(const Sizes& sizes, const std::string& name, int64_t value,
                                 Draw& draw) const;
  // Moves one of the valid `sizes` to the rule's boundary: to the first value that breaks the rule
  // if `is_broken` is set, and otherwise to the last value that keeps it. All other rules still
  // hold.
  std::optional<Sizes> at_boundary(const Sizes& sizes, const OwnRule& rule, bool is_broken,
                                   Draw& draw) const;
  // Returns the valid sizes that are nearest to a benchmark's defaults, which are 4096 for a size
  // and the first value for a choice. Sizes that the bounds leave open are halved until the call is
  // within `budget`.
  std::optional<Sizes> for_benchmark(int64_t budget) const;
  // Says why there are no valid sizes, or returns an empty string if the search finds some.
  std::string obstacle() const;

  bool is_valid(const Sizes& sizes) const { return !first_unmet(sizes); }
  // About how many values the reference has to read and write.
  int64_t cost(const Sizes& sizes) const;
  const Allowed& allowed(std::string_view size) const { return allowed_.find(size)->second; }
  // The sizes that can grow freely: they are in a tensor's shape, have no formula, and allow a
  // range instead of a list of values.
  const std::vector<const SizeSpec*>& growing() const { return growing_; }
  int64_t draw_value(const SizeSpec& size, bool is_long, Draw& draw) const;

 private:
  // A constraint that does not hold, or a size that has a value which it may not have.
  struct Unmet {
    const Constraint* constraint = nullptr;
    const SizeSpec* size = nullptr;
  };

  void limit_requests(const TensorSpec& tensor, const Allowed& lengths);
  std::optional<Unmet> first_unmet(const Sizes& sizes) const;
  Sizes with(Sizes sizes, const std::string& name, int64_t value) const;
  Sizes draw_freely(Draw& draw) const;
  void trim(Sizes& sizes, int64_t budget, std::string_view spared, Draw& draw) const;
  // Changes `sizes` until they are valid, and returns a constraint that it could not meet, if any.
  // The size named `kept` is changed only as a last resort.
  std::optional<Unmet> mend(Sizes& sizes, Draw& draw, std::string_view kept = {}) const;
  Integers turning_points(const Sizes& sizes, const std::string& name,
                          const Expression& condition) const;

  const Spec& spec_;
  ByName<Allowed> allowed_;
  std::vector<const SizeSpec*> free_;  // The sizes without a formula.
  std::vector<const SizeSpec*> growing_;
  std::vector<Constraint> constraints_;  // The spec's, and those that the bounds add.
  std::string conflict_;
};

}  // namespace kvassay::harness
