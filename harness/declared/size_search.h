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
  // A kernel's `bounds` narrow what the spec allows. They may be null.
  SizeSearch(const Spec& spec, const Bounds* bounds);

  // Nothing if it finds no valid sizes.
  std::optional<Sizes> draw_sizes(Draw& draw) const;
  // The valid sizes nearest to these that give one of them a new value, or nothing.
  std::optional<Sizes> with_kept(const Sizes& sizes, const std::string& name, int64_t value,
                                 Draw& draw) const;
  // Changes one of the valid `sizes` to the last value at which the rule holds, or to the first at
  // which it does not. All of the other rules still hold.
  std::optional<Sizes> at_boundary(const Sizes& sizes, const OwnRule& rule, bool is_broken,
                                   Draw& draw) const;
  // The valid sizes nearest to those of a benchmark: 4096, or a choice's first value. Sizes that
  // the bounds leave open are halved until the call is within the `budget`.
  std::optional<Sizes> for_benchmark(int64_t budget) const;
  // Why it finds no valid sizes, or an empty text if it does.
  std::string obstacle() const;

  bool is_valid(const Sizes& sizes) const { return !first_unmet(sizes); }
  // About how many values the reference has to read and write.
  int64_t cost(const Sizes& sizes) const;
  const Allowed& allowed(std::string_view size) const { return allowed_.find(size)->second; }
  // The sizes without a formula that are in a shape, and may be any size in a range.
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
  // Gives what it could not mend. It changes the `kept` size only as a last resort.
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
