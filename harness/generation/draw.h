// The source of every random decision. It reads a fuzzer's bytes, two for a choice, so that
// changing a byte changes one decision, and goes on with a seeded generator when they run out.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <utility>

#include "harness/cases/case.h"
#include "harness/specs/allowed.h"

namespace kvassay::harness {

// How large a case may get. Vast ones fill a real GPU, and would take the emulator minutes.
enum class Scale : uint8_t { kTiny, kSmall, kMedium, kLarge, kVast };
using ByScale = std::array<int64_t, 5>;

class Draw {
 public:
  Draw(uint64_t seed, Scale scale, std::span<const uint8_t> choices = {})
      : state_(seed), scale_(scale), choices_(choices) {}

  // A generator for bulk data, which costs one choice however much is drawn from it.
  Draw fork() { return fork(scale_); }
  Draw fork(Scale scale);

  void keep_to(const Bounds* bounds) { bounds_ = bounds; }
  const Bounds* bounds() const { return bounds_; }  // Null if there are none.
  // Wild indices stay within a step or two of their range, where a kernel that follows one lives
  // to show what it did.
  void stay_near() { stays_near_ = true; }
  // `wanted`, or in its place a value that the bounds allow for the size of this name.
  int64_t size(std::string_view name, int64_t wanted);
  // The same for the sum of `lengths`, by changing the longest of them.
  void fit_sum(std::string_view name, Integers& lengths);
  DType dtype(std::span<const DType> options);
  DType dtype(std::initializer_list<DType> options) { return dtype(std::span(options)); }

  Scale scale() const { return scale_; }
  int64_t at_scale(const ByScale& values) const { return values.at(static_cast<size_t>(scale_)); }

  uint64_t bits();
  int64_t any_integer() { return static_cast<int64_t>(bits()); }
  int64_t below(int64_t count);  // 0 if `count` is not positive.
  int64_t between(int64_t low, int64_t high) { return low + below(high - low + 1); }
  bool one_in(int64_t odds) { return odds > 0 && below(odds) == odds - 1; }  // 0 is never.
  size_t weighted(std::span<const int64_t> weights);

  template <class T = int64_t>
  T pick(std::initializer_list<std::type_identity_t<T>> options) {
    return options.begin()[below(std::ssize(options))];
  }

  // From 0 to `most`, favouring the ends and the neighbours of powers of two, where tiles end.
  int64_t extent(int64_t most);
  int64_t extent(const ByScale& most) { return extent(at_scale(most)); }

  // `count` lengths that add up to `total` at most: equal, ragged, mostly empty or lopsided.
  Integers lengths(int64_t count, int64_t total);
  Integers permutation(int64_t count);

  // Mostly outside [0, bound): at its edges, or inside it once cut to 32 bits.
  int64_t wild_index(int64_t bound);

 private:
  uint64_t generate();

  uint64_t state_;
  Scale scale_;
  std::span<const uint8_t> choices_;
  const Bounds* bounds_ = nullptr;
  bool stays_near_ = false;
};

}  // namespace kvassay::harness
