// Finds what a case asks for but a run has not checked.
//
// Such a run found no fault, which is all that the fuzzer and the shrinker ask. So its verdict is
// kPassed, with the gap described in `unchecked`. Replaying a case file turns that into a skip.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include "harness/backends/backend.h"
#include "harness/judging/verdict.h"

namespace kvassay::harness {

using Unchecked = std::optional<Fault>;

// The note of each case that the fuzzer saves starts with one of these.
inline constexpr std::string_view kFindingNote = "Found by fuzzing";
inline constexpr std::string_view kSavedInputNote = "Kept by the fuzzer";

// Such a case asks only whether the backend differs from the reference, on a call of any kind.
bool was_saved_by_the_fuzzer(const Case& call);

Verdict count_unchecked_as_skipped(Verdict verdict);

// Why the results of a call were not compared, unless the case says what it expects instead.
Unchecked find_uncompared_results(const Layout& layout, const Result& oracle);

// A tensor's values as a case states them, and as the backend left them.
struct StatedValues {
  std::string_view name;
  const TensorData& stated;
  const TensorData& actual;
};

// A stated value counts as checked if the backend gave it, or if it is one of the few results that
// the op allows there. These two find any other.
Unchecked find_unchecked_floats(const StatedValues& values,
                                std::span<const reference::Estimate> estimates);
// `is_allowed` judges a whole tensor, and may be asked `most_questions` times.
Unchecked find_unchecked_integers(const StatedValues& values,
                                  const std::function<bool(const TensorData&)>& is_allowed,
                                  int64_t most_questions);

}  // namespace kvassay::harness
