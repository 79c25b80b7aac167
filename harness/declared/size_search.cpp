#include "harness/declared/size_search.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <ranges>

#include "core/arithmetic.h"
#include "harness/declared/call_sizes.h"

namespace kvassay::harness {
namespace {

// The largest extent at each scale, for most axes and for the one axis that a call may make long. A
// last axis may be longest, since reductions mostly run along it. Other axes may have a quadratic
// cost, as the tokens of an attention do.
constexpr ByScale kUsualExtent{4, 12, 40, 140, 140};
constexpr ByScale kLongExtent{9, 70, 300, 2100, 2100};
constexpr ByScale kLongLastExtent{9, 140, 1100, 17000, 17000};
// A call's budget is kValueBudget values or, if that is more, kBudgetFactor times the cost of the
// smallest call with the same listed sizes.
constexpr ByScale kValueBudget{400, 2500, 16000, 120000, 120000};
constexpr ByScale kBudgetFactor{2, 4, 8, 16, 16};
constexpr int64_t kLargestBudget = 1 << 21;
// A call with one long size may exceed the budget by this factor, once every other size is as small
// as it can be.
constexpr int64_t kSparedFactor = 8;
constexpr int kSizeAttempts = 200;

int64_t product_of(const Integers& extents) {
  int64_t product = 1;
  for (const int64_t extent : extents) product = saturating_multiply(product, extent);
  return product;
}

}  // namespace

SizeSearch::SizeSearch(const Spec& spec, const Bounds* bounds)
    : spec_(spec), constraints_(spec.constraints) {
  for (const TensorSpec& tensor : spec.tensors) {
    if (bounds != nullptr && bounds->sizes.contains(tensor.limit_name))
      limit_requests(tensor, bounds->sizes.at(tensor.limit_name));
  }
  for (const SizeSpec& size : spec.sizes) {
    Allowed& allowed = allowed_[size.name] = size.allowed;
    if (bounds != nullptr && bounds->sizes.contains(size.name)) {
      const Allowed& limit = bounds->sizes.at(size.name);
      const std::optional<Allowed> both = intersection(allowed, limit);
      if (!both)
        conflict_ =
            fmt::format("{} is {}, and the op has {}", size.name, limit.text(), allowed.text());
      allowed = both.value_or(allowed);
    }
    if (size.formula) continue;
    free_.push_back(&size);
    if (allowed.list.empty() && size.is_in_a_shape) growing_.push_back(&size);
  }
}

// The sizes must leave room for requests of the lengths that a kernel takes.
void SizeSearch::limit_requests(const TensorSpec& tensor, const Allowed& lengths) {
  const int64_t shortest = std::max<int64_t>(lengths.at_or_above(0), 0);
  const int64_t longest = lengths.at_or_below(kInt32Max);
  const auto require = [&](const std::string& condition) {
    constraints_.push_back({Expression(condition), "the limit on " + tensor.name});
  };
  if (tensor.role == TensorSpec::Role::kOffsets) {
    require(fmt::format("{} * {} <= ({})", shortest, tensor.batch, tensor.into));
    require(fmt::format("({}) <= {} * {}", tensor.into, longest, tensor.batch));
  } else if (tensor.role == TensorSpec::Role::kLengths) {
    require(fmt::format("{} <= ({})", shortest, tensor.most->text()));
    require(fmt::format("({}) <= {}", tensor.least->text(), longest));
  }
}

int64_t SizeSearch::cost(const Sizes& sizes) const {
  int64_t total = spec_.work ? spec_.work->value(sizes).value_or(0) : 0;
  for (const TensorSpec& tensor : spec_.tensors) {
    const int64_t count = product_of(shape_of(tensor, sizes));
    total = saturating_add(total, count);
    if (tensor.role != TensorSpec::Role::kPageTable) continue;
    // Requests that share pages read them again.
    for (const TensorSpec& cache : spec_.tensors) {
      const std::optional<size_t> dim = cache.dim_of(tensor.into);
      if (!dim) continue;
      Integers read = shape_of(cache, sizes);
      read[*dim] = count / 4;
      total = saturating_add(total, product_of(read));
    }
  }
  return total;
}

std::optional<SizeSearch::Unmet> SizeSearch::first_unmet(const Sizes& sizes) const {
  for (const SizeSpec& size : spec_.sizes) {
    if (!allowed(size.name).contains(sizes.at(size.name))) return Unmet{.size = &size};
  }
  for (const Constraint& constraint : constraints_) {
    if (!constraint.holds.holds(sizes)) return Unmet{.constraint = &constraint};
  }
  return std::nullopt;
}

Sizes SizeSearch::with(Sizes sizes, const std::string& name, int64_t value) const {
  sizes[name] = value;
  apply_formulas(spec_, sizes);
  return sizes;
}

int64_t SizeSearch::draw_value(const SizeSpec& size, bool is_long, Draw& draw) const {
  const Allowed& range = allowed(size.name);
  if (!range.list.empty()) return range.list[draw.below(std::ssize(range.list))];
  // An integer that is in no shape costs nothing, however large it is.
  if (std::ranges::count(growing_, &size) == 0 && (size.is_listed || range.high < kInt64Max)) {
    const int64_t span = saturating_add(range.high, -std::max(range.low, -kInt64Max));
    const int64_t near_zero = draw.extent(draw.at_scale(kUsualExtent)) * draw.pick({1, 1, -1});
    const int64_t anywhere = saturating_add(range.low, draw.extent(std::min(span, kInt64Max / 4)));
    return range.at_or_above(draw.one_in(3) ? near_zero : anywhere);
  }
  const bool is_last = size.is_in_a_last_axis;
  int64_t most = draw.at_scale(!is_long ? kUsualExtent : is_last ? kLongLastExtent : kLongExtent);
  most = std::max(most, saturating_multiply(range.step, 2));
  const int64_t base = range.low > most / 2 ? range.low : 0;
  int64_t wanted = base + draw.extent(std::min(most, range.high - base));
  // A kernel often has a path of its own for rows that it can load 16 bytes at a time.
  if (draw.one_in(3) && is_last) wanted = (wanted + 7) / 8 * 8;
  // An empty call checks little, so most zeros become ones.
  return range.at_or_above(draw.one_in(4) ? wanted : std::max<int64_t>(wanted, 1));
}

// Halves sizes until the call is within the budget. The size named `spared` is halved last.
void SizeSearch::trim(Sizes& sizes, int64_t budget, std::string_view spared, Draw& draw) const {
  const auto halved = [&](const SizeSpec* size) {
    return allowed(size->name).at_or_below((sizes.at(size->name) + 1) / 2);
  };
  while (cost(sizes) > budget) {
    std::vector<const SizeSpec*> large = growing_;
    std::erase_if(large,
                  [&](const SizeSpec* size) { return halved(size) >= sizes.at(size->name); });
    if (large.empty()) return;
    const bool is_only_spared = large.size() == 1 && large[0]->name == spared;
    if (is_only_spared &&
        cost(sizes) <= std::max(budget, std::min(kSparedFactor * budget, kLargestBudget)))
      return;
    if (large.size() > 1) std::erase_if(large, [&](auto* size) { return size->name == spared; });
    const SizeSpec* chosen = large[draw.below(std::ssize(large))];
    sizes = with(sizes, chosen->name, halved(chosen));
  }
}

Sizes SizeSearch::draw_freely(Draw& draw) const {
  const int64_t place = draw.below(std::ssize(growing_) + 1);
  const SizeSpec* long_one = place < std::ssize(growing_) ? growing_[place] : nullptr;
  Sizes sizes;
  for (const SizeSpec* size : free_) sizes[size->name] = draw_value(*size, size == long_one, draw);
  apply_formulas(spec_, sizes);
  // A total is often a batch of requests that each have about one length.
  for (const TensorSpec& offsets : spec_.tensors) {
    if (offsets.batch.empty() || spec_.find_size(offsets.into)->formula) continue;
    const int64_t total = saturating_multiply(sizes.at(offsets.batch), draw.extent(kLongExtent));
    if (draw.one_in(2)) sizes = with(sizes, offsets.into, allowed(offsets.into).at_or_above(total));
  }

  Sizes least = sizes;
  for (const SizeSpec* size : growing_) least[size->name] = allowed(size->name).at_or_above(1);
  apply_formulas(spec_, least);
  const int64_t budget = std::clamp(saturating_multiply(cost(least), draw.at_scale(kBudgetFactor)),
                                    draw.at_scale(kValueBudget), kLargestBudget);
  Draw bulk = draw.fork();
  trim(sizes, budget, long_one != nullptr ? long_one->name : "", bulk);
  return sizes;
}

// Returns the values of the size `name` on both sides of each point at which the condition flips.
// These are all such points near its present value, and those that bisection finds farther off.
Integers SizeSearch::turning_points(const Sizes& sizes, const std::string& name,
                                    const Expression& condition) const {
  constexpr int64_t kNear = 8;
  Sizes trial = sizes;
  const auto holds = [&](int64_t value) {
    trial[name] = value;
    apply_formulas(spec_, trial);
    return condition.holds(trial);
  };
  const int64_t now = std::clamp(sizes.at(name), kInt64Min / 2, kInt64Max / 2);
  Integers probes{-1, 0};
  for (int64_t value = now - kNear; value <= now + kNear; ++value) probes.push_back(value);
  for (int64_t power = 1; power <= kMostValuesInACall; power *= 2) probes.push_back(power);
  Integers hints = condition.literals();
  for (const std::string& other : condition.names()) hints.push_back(sizes.at(other));
  for (const int64_t hint : hints) {
    if (hint <= 0 || hint > kInt64Max / 4) continue;
    probes.insert(probes.end(), {hint, hint + 1, now - now % hint, now - now % hint + hint});
  }
  std::ranges::sort(probes);

  Integers points;
  bool held = holds(probes.front());
  for (size_t i = 1; i < probes.size(); ++i) {
    if (holds(probes[i]) == held) continue;
    const auto between = std::views::iota(probes[i - 1], probes[i] + 1);
    const int64_t first =
        *std::ranges::partition_point(between, [&](int64_t value) { return holds(value) == held; });
    points.insert(points.end(), {first - 1, first});
    held = !held;
  }
  return points;
}

std::optional<SizeSearch::Unmet> SizeSearch::mend(Sizes& sizes, Draw& draw,
                                                  std::string_view kept) const {
  for (size_t left = 8 + 2 * constraints_.size(); left > 0; --left) {
    const std::optional<Unmet> unmet = first_unmet(sizes);
    if (!unmet) return std::nullopt;
    const Expression& used = unmet->size != nullptr ? Expression(unmet->size->name)  //
                                                    : unmet->constraint->holds;
    std::vector<std::string> names = spec_.free_sizes_of(used);
    if (names.empty()) return unmet;
    // The `kept` size may change only in the last tries, for a constraint such as `size % 8 == 0`
    // that no other size can meet.
    if (names.size() > 1 && left > 4) std::erase(names, kept);
    const std::string& name = names[draw.below(std::ssize(names))];
    const Allowed& range = allowed(name);

    Integers candidates = range.list;
    if (unmet->size != nullptr) {
      const std::string& derived = unmet->size->name;
      const Allowed& wanted = allowed(derived);
      // Otherwise a large value in a list would be reached only in the rare large calls.
      const int64_t target = !wanted.list.empty() && draw.one_in(2)
                                 ? wanted.list[draw.below(std::ssize(wanted.list))]
                                 : wanted.at_or_above(sizes.at(derived));
      const int64_t least = least_reaching(
          [&](int64_t value) { return with(sizes, name, value).at(derived); }, target);
      candidates.insert(candidates.end(), {least - 1, least, least + 1, least + 2});
    } else if (range.list.empty()) {
      candidates = turning_points(sizes, name, used);
    }
    Integers fitting;
    for (const int64_t candidate : candidates) {
      for (const int64_t value : {range.at_or_below(candidate), range.at_or_above(candidate)}) {
        const Sizes trial = with(sizes, name, value);
        if (unmet->size != nullptr ? allowed(used.text()).contains(trial.at(used.text()))
                                   : used.holds(trial))
          fitting.push_back(value);
      }
    }
    const auto distance = [&](int64_t value) { return std::abs(Number(value) - sizes.at(name)); };
    if (!fitting.empty()) sizes = with(sizes, name, std::ranges::min(fitting, {}, distance));
  }
  return first_unmet(sizes);
}

std::optional<Sizes> SizeSearch::draw_sizes(Draw& draw) const {
  constexpr int64_t kMostGrowth = 32;
  Draw again = draw.fork();
  for (int attempt = 0; attempt < kSizeAttempts; ++attempt) {
    // Later attempts vary the scale, since some constraints hold only for small sizes and some only
    // for large ones.
    if (attempt > 8) again = again.fork(static_cast<Scale>(attempt % 4));
    Sizes sizes = draw_freely(attempt == 0 ? draw : again);
    // Meeting a constraint can make a small call huge, so the first attempts must stay near the
    // cost of the sizes that were drawn.
    const int64_t near =
        saturating_multiply(std::max(cost(sizes), draw.at_scale(kValueBudget)), kMostGrowth);
    const int64_t most = attempt < 8 ? std::min(near, kMostValuesInACall) : kMostValuesInACall;
    if (!mend(sizes, again) && cost(sizes) <= most) return sizes;
  }
  return std::nullopt;
}

std::optional<Sizes> SizeSearch::with_kept(const Sizes& sizes, const std::string& name,
                                           int64_t value, Draw& draw) const {
  Sizes changed = with(sizes, name, allowed(name).at_or_above(value));
  return mend(changed, draw, name) ? std::nullopt : std::optional(changed);
}

std::optional<Sizes> SizeSearch::for_benchmark(int64_t budget) const {
  constexpr int64_t kBenchmarkSize = 4096;
  if (!conflict_.empty()) return std::nullopt;
  Sizes wanted;
  for (const SizeSpec* size : free_) {
    const int64_t value = size->first_choice.value_or(kBenchmarkSize);
    const int64_t below = allowed(size->name).at_or_below(value);
    const int64_t above = allowed(size->name).at_or_above(value);
    wanted[size->name] = Number(value) - below <= Number(above) - value ? below : above;
  }
  apply_formulas(spec_, wanted);
  Draw draw(0, Scale::kTiny);
  for (int attempt = 0; attempt < kSizeAttempts; ++attempt) {
    Sizes sizes = wanted;
    // Mend before trimming, so that a size that the workload fixes, such as `heads`, determines the
    // hidden sizes in its formula.
    mend(sizes, draw);
    const std::vector<std::string>& axes = spec_.tensors.front().axes;
    trim(sizes, budget, axes.empty() ? "" : axes.back(), draw);
    if (!mend(sizes, draw)) return sizes;
  }
  return std::nullopt;
}

std::string SizeSearch::obstacle() const {
  if (!conflict_.empty()) return conflict_;
  Draw draw(0, Scale::kTiny);
  if (draw_sizes(draw)) return "";
  Sizes sizes = draw_freely(draw);
  const std::optional<Unmet> unmet = mend(sizes, draw);
  if (!unmet) return fmt::format("every call would have over {} values", kMostValuesInACall);
  if (unmet->constraint != nullptr)
    return fmt::format("{} needs {}", unmet->constraint->source, unmet->constraint->holds.text());
  return fmt::format("{} must be {}", unmet->size->name, allowed(unmet->size->name).text());
}

std::optional<Sizes> SizeSearch::at_boundary(const Sizes& sizes, const OwnRule& rule,
                                             bool is_broken, Draw& draw) const {
  const std::vector<std::string> names = spec_.free_sizes_of(rule.holds);
  if (names.empty()) return std::nullopt;
  const std::string& name = names[draw.below(std::ssize(names))];
  const Allowed& range = allowed(name);
  const auto is_wanted = [&](const Sizes& trial) {
    if (!is_broken) return is_valid(trial);
    // A broken call may leave the declared range too, since the two often end at the same place.
    const auto is_as_due = [&](const OwnRule& each) {
      return each.holds.holds(trial) == (&each != &rule);
    };
    const auto has_a_shape = [&](const TensorSpec& tensor) {
      return std::ranges::all_of(tensor.axes, [&](auto& axis) { return trial.at(axis) >= 0; });
    };
    return std::ranges::all_of(spec_.rules, is_as_due) &&
           std::ranges::all_of(spec_.tensors, has_a_shape);
  };

  Integers points;
  for (const int64_t point : turning_points(sizes, name, rule.holds)) {
    points.insert(points.end(), {range.at_or_below(point), range.at_or_above(point)});
    // A value outside the declared range is tried as well as those inside it, since a kernel may
    // check the rule only for the sizes that it has been compiled for.
    const bool is_possible = spec_.find_size(name)->argument != Parameter::Type::kFlag;
    if (is_broken && is_possible) points.push_back(point);
  }
  for (const int64_t place : draw.permutation(std::ssize(points))) {
    Sizes trial = with(sizes, name, points[place]);
    Sizes trimmed = trial;
    trim(trimmed, draw.at_scale(kValueBudget), name, draw);
    trimmed = with(std::move(trimmed), name, points[place]);
    for (const Sizes* candidate : {&trimmed, &trial}) {
      if (is_wanted(*candidate) && cost(*candidate) <= kMostValuesInACall) return *candidate;
    }
  }
  return std::nullopt;
}

}  // namespace kvassay::harness
