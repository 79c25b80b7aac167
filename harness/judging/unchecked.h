// Finds what a case asks for but a run has not checked.
//
// The fuzzer and the shrinker only ask whether a run found a fault. So such a run's verdict is
// kPassed, and its `unchecked` field describes what was left out. Replaying a case file turns that
// verdict into a skip.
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

// A case that the fuzzer has saved asks only whether the backend differs from the reference. So it
// need not state that its call is refused or holds bad data.
bool was_saved_by_the_fuzzer(const Case& call);

Verdict count_unchecked_as_skipped(Verdict verdict);

// Says why a call's results were not compared. Returns nothing if they were, or if the case states
// what it expects instead.
Unchecked find_uncompared_results(const Layout& layout, const Result& oracle);

// A tensor's values as a case states them, and as the backend left them.
struct StatedValues {
  std::string_view name;
  const TensorData& stated;
  const TensorData& actual;
};

// A value that a case states counts as checked if the backend gave it too, or if it is one of the
// few results that the op allows there. These two functions report a stated value that is neither.
Unchecked find_unchecked_floats(const StatedValues& values,
                                std::span<const reference::Estimate> estimates);
// `is_allowed` judges a whole tensor, and is called at most `most_questions` times.
Unchecked find_unchecked_integers(const StatedValues& values,
                                  const std::function<bool(const TensorData&)>& is_allowed,
                                  int64_t most_questions);

}  // namespace kvassay::harness
