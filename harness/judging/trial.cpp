#include "harness/judging/trial.h"

#include <algorithm>
#include <utility>

#include "core/named_call.h"
#include "harness/judging/estimates.h"
#include "harness/judging/far_ends.h"
#include "harness/judging/far_lead.h"
#include "harness/judging/memory_comparison.h"
#include "harness/judging/promises.h"
#include "harness/judging/refusals.h"
#include "harness/memory/bound_call.h"

namespace kvassay::harness {
namespace {

void allow_any_value_for_non_finite_input(reference::Outcome& outcome) {
  for (auto& [name, estimates] : outcome.estimates) {
    for (reference::Estimate& estimate : estimates) estimate.must_be_non_finite = false;
  }
}

}  // namespace

Trial::Trial(const Op& op, const Layout& layout, Backend& backend, const Support* support,
             Image::Memory memory)
    : op(op),
      layout(layout),
      support(support),
      before(layout),
      expected(before),
      actual(before, std::move(memory)),
      oracle(run_oracle()),
      owed(Obligations::of(layout, oracle, support, backend)),
      result(run_backend(backend)) {
  if ((!result.raised && !result.malformed) || layout.call().expect) widen_estimates();
  if (support != nullptr && !support->keeps_non_finite)
    allow_any_value_for_non_finite_input(oracle.outcome);
}

void Trial::widen_estimates() {
  reference::Outcome& outcome = oracle.outcome;
  // The values that the case states are judged too, and they need the final bounds.
  if (layout.call().expect) return complete_estimates(outcome, before.binding());
  if (!outcome.widen) return;
  const auto is_met = [&](const auto& entry) {
    const std::string& name = entry.first;
    const TensorData values = actual.binding().load(name);
    if (!meets_estimates(outcome, name, values)) return false;
    // An element without an estimate must be unchanged. But the reference may have written the
    // value that was already there, and further runs of it can reveal that.
    const auto places = outcome.estimated_elements.find(name);
    return places == outcome.estimated_elements.end() ||
           with_elements_of(before.binding().load(name), values, places->second).bytes ==
               values.bytes;
  };
  const auto is_hopeless = [&](const auto& entry) {
    return layout.call().conditions.is_experiment && outcome.has_settled &&
           is_far_from_estimates(outcome, entry.first, actual.binding().load(entry.first));
  };
  while (!std::ranges::all_of(outcome.estimates, is_met) &&
         std::ranges::none_of(outcome.estimates, is_hopeless) && outcome.widen(outcome)) {
  }
}

Result Trial::run_oracle() const {
  // An aliased call has no defined result, so only its rules are checked.
  if (layout.is_aliased()) {
    try {
      op.check(before.binding());
    } catch (const Error& error) {
      return {.refusal = error};
    }
    return {};
  }
  return make_reference_backend()->run(op, expected);
}

Result Trial::run_backend(Backend& backend) const {
  if (support != nullptr) require_promise(*support, layout, oracle);
  if (layout.call().conditions.far_lead > 0) {
    if (oracle.refusal || oracle.outcome.bad_data)
      throw Unsupported("\"far_lead\" is set on a call that breaks a rule or holds bad data");
    return run_with_far_lead(op, backend, expected, actual);
  }
  if (owed.reaches_far_ends) mark_far_ends(actual.binding());
  return backend.run(op, actual);
}

std::optional<Fault> Trial::check_against_oracle() const {
  if (auto fault = support != nullptr
                       ? check_raised(*support, oracle, result.raised)
                       : check_refusal(as_expected(oracle.refusal), result.refusal)) {
    return fault;
  }
  if (result.malformed && !oracle.refusal) return result.malformed;
  for (const auto& [name, tensor] : oracle.returned) {
    if (!result.returned.contains(name)) return Fault{name + " was not returned", ""};
    if (auto fault = compare_tensors(name, {}, tensor, result.returned.at(name))) return fault;
  }
  return compare(expected, actual);
}

std::optional<Fault> Trial::compare(const Image& wanted, const Image& judged) const {
  MemoryComparison comparison(before, wanted, judged);
  if (oracle.refusal) {
    if (!owed.matches_outputs) comparison.accept_outputs();
    std::optional<Fault> fault = comparison.finish();
    if (fault) fault->what = "in a refused call, " + fault->what;
    return fault;
  }
  comparison.accept(kWorkspace);
  // The bounds are checked even if the images are equal, so that the reference's own rounding is
  // tested against them too.
  for (const auto& [name, estimates] : oracle.outcome.estimates) {
    oracle.outcome.estimated_elements.contains(name)
        ? comparison.require_allowed_in_part(name, oracle.outcome)
        : comparison.require_allowed(name, estimates);
  }
  if (comparison.is_equal()) return comparison.finish();
  for (const auto& [name, judge] : oracle.outcome.judges) {
    if (const auto complaint = judge(BoundCall(judged.binding()).named()))
      comparison.fail("wrong values in " + name, *complaint);
    comparison.accept(name);
  }
  if (!owed.matches_status) comparison.accept(kStatus);
  if (owed.is_reconciled) op.reconcile(oracle.outcome, comparison);
  if (!owed.matches_outputs) comparison.accept_outputs();
  return comparison.finish();
}

}  // namespace kvassay::harness
