#include "harness/shrinking/needs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>

namespace kvassay::harness {
namespace {

Needs those_that(const Needs& needs, const auto& is_wanted) {
  Needs wanted;
  std::ranges::copy_if(needs, std::back_inserter(wanted), is_wanted);
  return wanted;
}

// Widens the need so that `features` meet it. Returns false if it then restricts nothing.
bool loosen(Need& need, const Features& features) {
  if (!need.choices.empty()) {
    const auto choice = features.choices.find(need.feature);
    if (choice != features.choices.end()) need.choices.insert(choice->second);
    return choice != features.choices.end();
  }
  const auto numbers = features.numbers.find(need.feature);
  if (numbers == features.numbers.end() || numbers->second.empty()) return false;
  const int64_t value = std::ranges::max(numbers->second);
  need.low = std::min(need.low, value);
  if (value > need.high || need.period > 0) need.high = Need::kNoHigh;
  need.period = 0;
  if (need.high == Need::kNoHigh && need.low <= 1) need.is_distinctive = false;
  return need.low != Need::kNoLow || need.high != Need::kNoHigh;
}

// Whether the range of `inner` starts inside that of `outer`. A periodic range has so many values
// that this can happen by chance, so `inner` must then also be no wider than `outer`.
bool starts_within(const Need& inner, const Need& outer) {
  if (!outer.contains(inner.low)) return false;
  return outer.period == 0 || inner.low == outer.low ||
         inner.high - inner.low <= outer.high - outer.low;
}

bool overlap(const Need& one, const Need& other) {
  if (one.feature != other.feature || one.choices.empty() != other.choices.empty()) return false;
  if (one.choices.empty()) return starts_within(one, other) || starts_within(other, one);
  return std::ranges::any_of(one.choices,
                             [&](const std::string& each) { return other.choices.contains(each); });
}

bool has_overlap(const Need& need, const Needs& others) {
  return std::ranges::any_of(others, [&](const Need& other) { return overlap(need, other); });
}

bool all_overlap(const Needs& some, const Needs& others) {
  return std::ranges::all_of(some, [&](const Need& each) { return has_overlap(each, others); }) &&
         std::ranges::all_of(others, [&](const Need& each) { return has_overlap(each, some); });
}

bool is_threshold(const Need& need) {
  return need.choices.empty() && need.high == Need::kNoHigh && need.low > 0;
}

// Whether the two sets of needs could be one threshold on a product of sizes. For example, a fault
// past 256 rows in total shows with 257 tokens of one head, and with 129 tokens of two.
bool trade_sizes(const Needs& some, const Needs& others) {
  constexpr double kLeastVolume = 16;
  const auto volume = [](const Needs& thresholds) {
    double product = 1;
    for (const Need& need : thresholds) product *= static_cast<double>(need.low);
    return product;
  };
  const Needs thresholds = those_that(some, is_threshold);
  const Needs other_thresholds = those_that(others, is_threshold);
  const auto [less, more] = std::minmax({volume(thresholds), volume(other_thresholds)});
  return less >= kLeastVolume && more <= 2 * less &&
         std::ranges::any_of(
             thresholds, [&](const Need& need) { return has_overlap(need, other_thresholds); }) &&
         all_overlap(those_that(some, std::not_fn(is_threshold)),
                     those_that(others, std::not_fn(is_threshold)));
}

// For each size on which either set has a threshold, returns the least value that `some` and
// `others` each require. A missing threshold counts as 1.
ByName<std::pair<double, double>> least_sizes(const Needs& some, const Needs& others) {
  ByName<std::pair<double, double>> sizes;
  const auto enter = [&](const Needs& needs, double std::pair<double, double>::* side) {
    for (const Need& need : needs) {
      if (!need.is_distinctive || !is_threshold(need)) continue;
      sizes.try_emplace(need.feature, 1, 1).first->second.*side = static_cast<double>(need.low);
    }
  };
  enter(some, &std::pair<double, double>::first);
  enter(others, &std::pair<double, double>::second);
  return sizes;
}

// Whether both sets need two sizes in the same ratio. For example, a fault in the grouping of heads
// shows with 2 K/V heads of 4, and again with 3 of 6. A ratio of 1 proves nothing, since a request
// of any length needs a row that is just as long.
bool scale_together(const Needs& some, const Needs& others) {
  const auto is_size = [](const Need& need) { return need.choices.empty() && need.low > 0; };
  const Needs sizes = those_that(some, is_size);
  const Needs other_sizes = those_that(others, is_size);
  const auto ratio = [](const Needs& pair) {
    return static_cast<double>(pair[0].low) / static_cast<double>(pair[1].low);
  };
  return sizes.size() == 2 &&
         std::ranges::equal(sizes, other_sizes, {}, &Need::feature, &Need::feature) &&
         ratio(sizes) == ratio(other_sizes) && sizes[0].low != sizes[1].low &&
         all_overlap(those_that(some, std::not_fn(is_size)),
                     those_that(others, std::not_fn(is_size)));
}

}  // namespace

bool Need::contains(int64_t value) const {
  if (value < low) return false;
  return period > 0 ? (value - low) % period <= high - low : value <= high;
}

bool Need::is_met_by(const Features& features) const {
  if (!choices.empty()) {
    const auto choice = features.choices.find(feature);
    return choice != features.choices.end() && choices.contains(choice->second);
  }
  const auto numbers = features.numbers.find(feature);
  return numbers != features.numbers.end() &&
         std::ranges::any_of(numbers->second, [&](int64_t value) { return contains(value); });
}

std::string Need::text() const {
  constexpr size_t kMostChoices = 3;
  if (choices.contains(std::string(feature::kPresent)) || feature == feature::kWholeCase)
    return feature;
  if (choices.size() > kMostChoices)
    return fmt::format("{} = {} or {} others", feature, *choices.begin(), choices.size() - 1);
  if (!choices.empty()) return fmt::format("{} = {}", feature, fmt::join(choices, " or "));
  if (high == kNoHigh) return fmt::format("{} >= {}", feature, low);
  if (low == kNoLow) return fmt::format("{} <= {}", feature, high);
  return fmt::format("{} = {}{}{}", feature, low, high > low ? fmt::format(" to {}", high) : "",
                     period > 0 ? fmt::format(" plus any multiple of {}", period) : "");
}

bool are_met(const Needs& needs, const Features& features) {
  return std::ranges::all_of(needs, [&](const Need& need) { return need.is_met_by(features); });
}

void relax(Needs& needs, const Features& features) {
  Needs kept;
  for (Need& need : needs) {
    if (need.is_met_by(features) || loosen(need, features)) kept.push_back(std::move(need));
  }
  needs = std::move(kept);
}

Needs layout_needs(const Needs& needs) {
  return those_that(needs, [](const Need& need) {
    return need.is_distinctive && feature::is_layout(need.feature);
  });
}

bool are_alike(const Needs& some, const Needs& others) {
  if (!layout_needs(some).empty()) return all_overlap(layout_needs(some), layout_needs(others));
  const Needs distinctive = those_that(some, &Need::is_distinctive);
  const Needs other_distinctive = those_that(others, &Need::is_distinctive);
  return all_overlap(distinctive, other_distinctive) ||
         trade_sizes(distinctive, other_distinctive) ||
         scale_together(distinctive, other_distinctive);
}

bool show_a_product(const Needs& some, const Needs& others) {
  // Where one size merely caps another, their thresholds can also shift against each other, but
  // only by one. So a larger shift is required.
  constexpr double kLeastTrade = 1.25;
  bool falls = false;
  bool rises = false;
  for (const auto& [name, lows] : least_sizes(some, others)) {
    falls |= lows.first >= kLeastTrade * lows.second;
    rises |= lows.second >= kLeastTrade * lows.first;
  }
  return falls && rises &&
         trade_sizes(those_that(some, &Need::is_distinctive),
                     those_that(others, &Need::is_distinctive));
}

bool reaches_product(const Features& features, const Needs& some, const Needs& others) {
  const auto sizes = least_sizes(some, others);
  double reached = 1;
  std::pair<double, double> products{1, 1};
  for (const auto& [name, lows] : sizes) {
    const auto numbers = features.numbers.find(name);
    if (numbers == features.numbers.end() || numbers->second.empty()) return false;
    reached *= static_cast<double>(std::ranges::max(numbers->second));
    products = {products.first * lows.first, products.second * lows.second};
  }
  const auto is_other_need = [&](const Need& need) { return !sizes.contains(need.feature); };
  return reached >= std::min(products.first, products.second) &&
         are_met(those_that(some, is_other_need), features);
}

std::string describe(const Needs& needs) {
  Needs shown = layout_needs(needs);
  if (shown.empty()) shown = those_that(needs, &Need::is_distinctive);
  // That an argument is present goes without saying if it must also have certain values.
  shown = those_that(shown, [&](const Need& need) {
    return !need.choices.contains(std::string(feature::kPresent)) ||
           std::ranges::count(shown, need.feature, &Need::feature) == 1;
  });
  std::vector<std::string> parts(shown.size());
  std::ranges::transform(shown, parts.begin(), &Need::text);
  return fmt::format("{}", fmt::join(parts, " and "));
}

}  // namespace kvassay::harness
