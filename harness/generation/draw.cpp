#include "harness/generation/draw.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

#include "core/arithmetic.h"
#include "reference/hash.h"

namespace kvassay::harness {
namespace {

constexpr int64_t kChoiceValues = 1 << 16;

uint64_t take_choice(std::span<const uint8_t>& choices) {
  const uint64_t choice = choices[0] | uint64_t{choices[1]} << 8;
  choices = choices.subspan(2);
  return choice;
}

}  // namespace

Draw Draw::fork(Scale scale) {
  Draw child = *this;
  child.state_ = bits();
  child.scale_ = scale;
  child.choices_ = {};
  return child;
}

int64_t Draw::size(std::string_view name, int64_t wanted) {
  if (bounds_ == nullptr) return wanted;
  const auto found = bounds_->sizes.find(name);
  if (found == bounds_->sizes.end() || found->second.contains(wanted)) return wanted;
  const Integers& list = found->second.list;
  // Sometimes pick any listed value. Otherwise a large one would be reached only in the rare large
  // calls.
  if (!list.empty() && one_in(4)) return list[below(std::ssize(list))];
  return found->second.at_or_above(wanted);
}

void Draw::fit_sum(std::string_view name, Integers& lengths) {
  const int64_t sum = std::reduce(lengths.begin(), lengths.end());
  for (int64_t missing = size(name, sum) - sum; missing != 0 && !lengths.empty();) {
    int64_t& longest = *std::ranges::max_element(lengths);
    const int64_t change = std::max(missing, -std::max<int64_t>(longest - 1, 1));
    longest += change;
    missing -= change;
  }
}

DType Draw::dtype(std::span<const DType> options) {
  const int64_t first = below(std::ssize(options));
  for (int64_t i = 0; i < std::ssize(options) && bounds_ != nullptr; ++i) {
    const DType option = options[(first + i) % std::ssize(options)];
    if (bounds_->takes(option)) return option;
  }
  return options[first];
}

uint64_t Draw::generate() { return reference::mix(state_ += 0x9E3779B97F4A7C15); }

uint64_t Draw::bits() {
  return choices_.size() < 2 ? generate() : reference::mix(generate() ^ take_choice(choices_));
}

int64_t Draw::below(int64_t count) {
  const bool is_chosen = choices_.size() >= 2 && count <= kChoiceValues;
  const uint64_t value = is_chosen ? take_choice(choices_) : bits();
  return count > 1 ? static_cast<int64_t>(value % static_cast<uint64_t>(count)) : 0;
}

size_t Draw::weighted(std::span<const int64_t> weights) {
  int64_t ticket = below(std::reduce(weights.begin(), weights.end()));
  size_t index = 0;
  for (; ticket >= weights[index]; ++index) ticket -= weights[index];
  return index;
}

int64_t Draw::extent(int64_t most) {
  // Always three choices, so that a change here does not shift the later ones.
  const int64_t style = below(16);
  const int64_t uniform = between(0, most);
  const int64_t power = int64_t{1} << below(std::bit_width(static_cast<uint64_t>(most)));
  if (style < 2) return std::min(style, most);
  if (style < 7) return std::min(power + uniform % 3 - 1, most);
  if (style < 9) return uniform % (2 * power);
  return style == 9 ? most : uniform;
}

Integers Draw::lengths(int64_t count, int64_t total) {
  enum Style : uint8_t { kRagged, kEqual, kMostlyEmpty, kLopsided };
  const auto style = pick<Style>({kRagged, kRagged, kEqual, kMostlyEmpty, kLopsided});
  const int64_t share = std::max<int64_t>(total / std::max<int64_t>(count, 1), 1);
  const int64_t common = extent(style == kEqual ? share : total);
  const int64_t longest = below(count);
  Draw bulk = fork();

  Integers result(count);
  int64_t left = total - (style == kLopsided ? common : 0);
  for (int64_t& length : result) {
    if (style == kRagged) length = bulk.extent(2 * share);
    if (style == kEqual) length = common;
    if (style == kMostlyEmpty && bulk.one_in(6)) length = bulk.extent(8 * share);
    if (style == kLopsided) length = bulk.below(3);
    length = std::min(length, left);
    left -= length;
  }
  if (style == kLopsided && count > 0) result[longest] = common;
  return result;
}

Integers Draw::permutation(int64_t count) {
  Integers order(count);
  std::iota(order.begin(), order.end(), 0);
  Draw bulk = fork();
  for (int64_t i = count; i > 1; --i) std::swap(order[i - 1], order[bulk.below(i)]);
  return order;
}

int64_t Draw::wild_index(int64_t bound) {
  constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
  const int64_t inside = below(bound);
  if (stays_near_) return pick({bound, bound, bound + 1, bound - 1, -1, -2});
  const int64_t any = any_integer();
  return pick({bound, bound, bound + 1, bound - 1, -1, -2, kInt32Max, kInt32Max + 1, -kInt32Max - 1,
               (int64_t{1} << 32) + inside, -(int64_t{1} << 32) + inside,
               (int64_t{1} << 59) + inside, int64_t{1} << 62, kInt64Max, kLowest, any});
}

}  // namespace kvassay::harness
