// The source of every random decision. It takes two of the fuzzer's bytes for each choice, so that
// changing a byte changes one decision. When the bytes run out, it continues with a seeded
// generator.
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

  // Returns a separate generator for bulk data. It uses up one choice, however much is drawn from
  // it.
  Draw fork() { return fork(scale_); }
  Draw fork(Scale scale);

  void keep_to(const Bounds* bounds) { bounds_ = bounds; }
  const Bounds* bounds() const { return bounds_; }  // Null if there are none.
  // Keeps wild_index() within two of the valid range. A kernel that follows such an index does not
  // crash, so its stray access can be seen.
  void stay_near() { stays_near_ = true; }
  // Returns `wanted` if the bounds allow it for the size `name`, and otherwise a value that they do
  // allow.
  int64_t size(std::string_view name, int64_t wanted);
  // Makes the sum of `lengths` a value that the bounds allow for `name`, by changing the longest of
  // them.
  void fit_sum(std::string_view name, Integers& lengths);
  DType dtype(std::span<const DType> options);
  DType dtype(std::initializer_list<DType> options) { return dtype(std::span(options)); }

  Scale scale() const { return scale_; }
  int64_t at_scale(const ByScale& values) const { return values.at(static_cast<size_t>(scale_)); }

  uint64_t bits();
  int64_t any_integer() { return static_cast<int64_t>(bits()); }
  int64_t below(int64_t count);  // From 0 to count - 1, or 0 if `count` is not positive.
  int64_t between(int64_t low, int64_t high) { return low + below(high - low + 1); }
  // True once in `odds` times, and never if `odds` is 0.
  bool one_in(int64_t odds) { return odds > 0 && below(odds) == odds - 1; }
  size_t weighted(std::span<const int64_t> weights);

  template <class T = int64_t>
  T pick(std::initializer_list<std::type_identity_t<T>> options) {
    return options.begin()[below(std::ssize(options))];
  }

  // From 0 to `most`, favouring the ends and the neighbours of powers of two, where tiles end.
  int64_t extent(int64_t most);
  int64_t extent(const ByScale& most) { return extent(at_scale(most)); }

  // Returns `count` lengths whose sum is at most `total`. They are equal, ragged, mostly empty or
  // lopsided.
  Integers lengths(int64_t count, int64_t total);
  Integers permutation(int64_t count);

  // Returns an index that is usually outside [0, bound). It lies at an edge of that range, at an
  // integer limit, or where truncation to 32 bits would bring it back inside.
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
