#include "harness/declared/reference_survey.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "harness/declared/call_generator.h"
#include "harness/declared/reference_runs.h"
#include "harness/declared/size_search.h"
#include "harness/generation/tensors.h"
#include "harness/specs/reference_failure.h"

namespace kvassay::harness {
namespace {

constexpr int kUsualSurveyCalls = 32;
// A result that looks untestable gets up to this many calls in which to prove testable.
constexpr int kMostSurveyCalls = 400;

// What the calls so far have shown of one result.
struct Showing {
  const TensorSpec* tensor;
  int calls = 0;  // The number of calls in which the result was not empty.
  bool is_copy = true;
  bool has_changed = false;
  bool has_a_number = false;
  bool can_be_turned_down = false;

  bool is_testable() const {
    return has_changed && has_a_number && (can_be_turned_down || !tensor->is_judged);
  }
};

class Surveyor {
 public:
  Surveyor(const Spec& spec, const UserReference& reference) : spec_(spec), reference_(reference) {
    for (const TensorSpec& tensor : spec.tensors) {
      if (tensor.is_written()) showings_.push_back({&tensor});
    }
  }

  Survey run() {
    const SizeSearch search(spec_, nullptr);
    for (int seed = 0; seed < kMostSurveyCalls && survey_.mistake.empty(); ++seed) {
      if (seed >= kUsualSurveyCalls && std::ranges::all_of(showings_, &Showing::is_testable)) break;
      const std::optional<Sizes> sizes = search.draw_sizes(draw_);
      if (!sizes) continue;
      try {
        observe(ReferenceRuns(spec_, reference_, draw_call(spec_, *sizes, draw_)), seed);
      } catch (const ReferenceFailure&) {
        // The kernel may not support such a call. If it does, fuzzing will report the failure.
        continue;
      }
    }
    for (const Showing& showing : showings_) conclude(showing);
    return survey_;
  }

 private:
  void observe(const ReferenceRuns& runs, int seed) {
    const Case exact = runs.run(runs.plain_inputs());
    if (const std::optional<std::string> mistake = runs.find_chance_in(exact))
      survey_.mistake = *mistake;
    const Case nudged = runs.inputs(Nudge::kCoarse, seed);
    const Case of_nudged = runs.run(nudged);
    for (Showing& showing : showings_) {
      const std::string& name = showing.tensor->name;
      if (!exact.has(name) || exact.tensor(name).count() == 0) continue;
      const TensorData& result = exact.tensor(name);
      ++showing.calls;
      showing.is_copy =
          showing.is_copy && ReferenceRuns::only_copies(nudged, of_nudged.tensor(name));
      showing.has_changed |= showing.tensor->role == TensorSpec::Role::kOut ||
                             result != runs.plain_inputs().tensor(name);
      showing.has_a_number |=
          !std::ranges::all_of(as_doubles(result), [](double each) { return std::isnan(each); });
      if (showing.tensor->is_judged) try_judge(showing, runs, exact);
    }
  }

  void try_judge(Showing& showing, const ReferenceRuns& runs, const Case& exact) {
    const std::string& name = showing.tensor->name;
    if (const std::optional<std::string> mistake = runs.find_wrong_judge(name, exact))
      survey_.mistake = *mistake;
    if (showing.can_be_turned_down) return;
    Case garbled = runs.with_results(exact);
    TensorData& result = garbled.tensor(name);
    result = result.dtype == DType::kBool ? random_below(result.dtype, result.shape, 2, draw_)
                                          : random_bytes(result.dtype, result.shape, draw_);
    showing.can_be_turned_down = reference_.judge(name, garbled).has_value();
  }

  void conclude(const Showing& showing) {
    const std::string& name = showing.tensor->name;
    if (showing.is_copy && is_float(showing.tensor->dtypes[0])) survey_.copies.push_back(name);
    if (showing.is_testable() || showing.calls < kUsualSurveyCalls || !survey_.mistake.empty())
      return;
    if (!showing.has_changed) {
      survey_.mistake = fmt::format(
          "has not changed {0} in any of {1} calls. Change it in place, as in {0}[...] = "
          "value, or declare it as an In",
          name, showing.calls);
    } else if (!showing.has_a_number) {
      survey_.mistake =
          fmt::format("has given nothing but NaN in {} in {} calls", name, showing.calls);
    } else {
      survey_.mistake = fmt::format(
          "has a judge for {} that takes even random bits. A judge must raise an error, "
          "or return False, for a wrong result",
          name);
    }
  }

  const Spec& spec_;
  const UserReference& reference_;
  Draw draw_{0, Scale::kSmall};
  std::vector<Showing> showings_;
  Survey survey_;
};

}  // namespace

Survey survey_reference(const Spec& spec, const UserReference& reference) {
  return Surveyor(spec, reference).run();
}

}  // namespace kvassay::harness
