#include "harness/judging/run_case.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <new>

#include "harness/cases/sampling.h"
#include "harness/files/case_file.h"
#include "harness/judging/expectation.h"
#include "harness/judging/far_ends.h"
#include "harness/judging/precision.h"
#include "harness/judging/races.h"
#include "harness/judging/second_look.h"
#include "harness/judging/sequence.h"
#include "harness/judging/stray_reads.h"
#include "harness/judging/trial.h"
#include "harness/judging/unchecked.h"
#include "harness/specs/backend_abilities.h"
#include "harness/specs/reference_failure.h"

namespace kvassay::harness {
namespace {

void require_room(const Layout& layout) {
  constexpr int64_t kCopies = 5;  // The case, and the images of a Trial.
  static const int64_t physical = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  if (layout.backed_bytes() > physical / kCopies) throw std::bad_alloc();
}

// Returns a plug-in's promises for the op, or null for a backend that keeps the op's whole
// contract.
const Support* support_of(const Backend& backend, const Op& op) {
  if (backend.supports().empty()) return nullptr;
  const auto found = backend.supports().find(op.name());
  if (found == backend.supports().end())
    throw Unsupported(fmt::format("the plug-in has no kernel for {}", op.name()));
  return &found->second;
}

std::optional<Fault> first_fault(const Trial& trial) {
  const Binding& memory = trial.actual.binding();
  // A race is reported first, since it would explain any wrong value.
  if (trial.owed.is_free_of_races) {
    if (auto race = find_forbidden_race(trial.op, memory, trial.oracle.outcome.bad_data,
                                        trial.result.races))
      return race;
  }
  if (auto fault = check_expectation(trial)) return fault;
  if (trial.owed.reaches_far_ends) {
    if (auto fault = find_unwritten_far_end(memory)) return fault;
  }
  return trial.check_against_oracle();
}

std::optional<Fault> find_lack_of_precision(const Trial& trial) {
  if (trial.oracle.refusal || !trial.owed.matches_outputs) return std::nullopt;
  for (const auto& [name, estimates] : trial.oracle.outcome.estimates) {
    const auto has_spread = [](const reference::Estimate& each) { return each.spread > 0; };
    if (std::ranges::none_of(estimates, has_spread)) continue;
    const TensorData values = trial.actual.binding().load(name);
    if (values.count() != std::ssize(estimates)) continue;
    if (auto fault = find_excess_rounding(name, estimates, values)) return fault;
  }
  return std::nullopt;
}

// A plug-in's stray reads are found by calling it again and seeing whether its results change.
bool can_hunt_stray_reads(const Trial& trial) {
  return trial.support != nullptr && !trial.oracle.refusal && !trial.result.raised &&
         !trial.result.malformed && trial.op.returned().empty() &&
         trial.layout.call().conditions.far_lead == 0;
}

Verdict verdict_on(const Trial& trial, Backend& backend, bool is_thorough) {
  Verdict verdict{.variant = trial.result.variant};
  if (trial.oracle.outcome.bad_data) verdict.kind = CallKind::kBadData;
  if (trial.oracle.refusal) {
    verdict.kind = CallKind::kRefused;
    verdict.rule = trial.oracle.refusal->rule();
  }
  std::optional<Fault> fault = first_fault(trial);
  if (!fault && is_thorough) fault = find_lack_of_precision(trial);
  // A stray read would explain a wrong result, so it is reported in its place.
  if (is_thorough && can_hunt_stray_reads(trial) &&
      (!fault || fault->kind == Fault::Kind::kResult)) {
    if (auto read = find_stray_read(trial.op, backend, trial.before, trial.actual)) fault = read;
  }
  if (fault) {
    verdict.status = Verdict::Status::kFailed;
    verdict.fault = *fault;
    if (!trial.result.remark.empty()) verdict.fault.details += "\n" + trial.result.remark;
  } else if (const Unchecked unchecked = find_unchecked(trial)) {
    verdict.unchecked = *unchecked;
  }
  return verdict;
}

bool is_adapted(const Case& call, const Support& support) {
  Case outline{.op = call.op, .conditions = call.conditions};
  for (const auto& [name, value] : call.args)
    outline.set(name, std::holds_alternative<TensorData>(value) ? TensorData() : value);
  return support.adapted(outline) == outline;
}

// A plug-in may need another `limits` argument, or a call without a hint. That can change whether
// the call is refused, and then what the case expects no longer applies.
Case adapt(const Case& call, const Support& support) {
  Case adapted = support.adapted(call);
  const auto outcome = [](Case each) {
    each.expect.reset();
    const Verdict verdict = run_case(each, *make_reference_backend());
    return std::pair(verdict.kind, verdict.rule);
  };
  if (call.expect && outcome(call) != outcome(adapted))
    throw Unsupported(
        "the case's expected result depends on limits or arguments that the kernel does not have");
  return adapted;
}

// What is shared by all calls of one case, and by the reruns that are needed to judge them.
struct Setting {
  Backend& backend;
  Packing packing;
  KeptMemory& memory;
  Storages* storages = nullptr;
  AfterPass after_pass = {};
  bool takes_second_look = true;
};

Verdict run_call(const Case& given, const Setting& setting) {
  Backend& backend = setting.backend;
  if (given.conditions.sampled && !is_sampled(given)) {
    Case whole = given;
    whole.conditions.sampled = false;
    return run_call(whole, setting);
  }
  if (given.conditions.sampled && !abilities_of(backend.name()).samples_calls)
    throw Unsupported("only the emulator and the PTX machine can sample a call");
  const Op& op = op_of(given);
  const Support* support = support_of(backend, op);
  const bool is_ready = support == nullptr || is_adapted(given, *support);
  const Case adapted = is_ready ? Case() : adapt(given, *support);
  const Case& call = is_ready ? given : adapted;
  Layout layout(op, call, setting.packing);
  layout.add_workspace(backend.workspace_bytes(op, layout));
  require_room(layout);
  Image::Memory& memory = setting.memory.for_layout(layout);
  const Trial trial(op, layout, backend, support, memory);
  memory = trial.actual.memory();
  if (setting.storages != nullptr) setting.storages->keep(trial.actual.binding());
  Verdict verdict = verdict_on(trial, backend, /*is_thorough=*/!setting.after_pass);
  if (setting.after_pass && verdict.status == Verdict::Status::kPassed) setting.after_pass(verdict);
  if (verdict.status != Verdict::Status::kFailed || !setting.takes_second_look) return verdict;
  return after_second_look(verdict, trial, [&](const Case& other) {
    KeptMemory apart;
    return run_call(other, {backend, setting.packing, apart, nullptr, {}, false});
  });
}

// Returns a text that is equal for two calls if one captured graph can launch both. It covers
// everything but the tensors' values.
std::string launch_signature(Case call) {
  Case launch{.op = call.op, .args = std::move(call.args), .declared_op = call.declared_op};
  launch.conditions.variant = call.conditions.variant;
  launch.conditions.without_status = call.conditions.without_status;
  for (auto& [name, value] : launch.args) {
    if (auto* tensor = std::get_if<TensorData>(&value)) tensor->has_values = false;
  }
  return write_case(launch);
}

// Calls that differ only in their tensors' values run from the same graph.
Verdict run_sequence(const Case& sequence, Backend& backend, Packing packing) {
  static uint64_t last_graph_id = 0;
  ByName<uint64_t> graph_ids;
  KeptMemory memory;
  Storages storages;
  Verdict verdict;
  Fault first_unchecked;
  for (size_t i = 0; i < sequence.calls.size() && verdict.status == Verdict::Status::kPassed; ++i) {
    Case call = storages.fill(sequence.calls[i]);
    if (was_saved_by_the_fuzzer(sequence)) call.note = sequence.note;
    call.conditions.graph_id =
        graph_ids.try_emplace(launch_signature(call), ++last_graph_id).first->second;
    verdict = run_call(call, {backend, packing, memory, &storages});
    const auto in_this_call = [&](Fault fault) {
      fault.details = fmt::format("in call {}, of {}\n{}", i, call.op, fault.details);
      return fault;
    };
    if (verdict.status == Verdict::Status::kFailed) verdict.fault = in_this_call(verdict.fault);
    if (first_unchecked.what.empty() && !verdict.unchecked.what.empty())
      first_unchecked = in_this_call(verdict.unchecked);
  }
  verdict.unchecked = first_unchecked;
  return verdict;
}

Verdict reference_failed(const Case& call, const ReferenceFailure& failure) {
  const std::string_view cause = failure.what();
  const size_t first_line = std::min(cause.find('\n'), cause.size());
  const bool is_one_call = call.calls.empty();
  Fault fault{fmt::format("the reference{} {}", is_one_call ? " of " + call.op : "",
                          cause.substr(0, first_line)),
              std::string(cause.substr(std::min(first_line + 1, cause.size())))};
  if (is_one_call)
    fault.details +=
        fmt::format("{}in a call with {}", fault.details.empty() ? "" : "\n", outline_text(call));
  return {.status = Verdict::Status::kSkipped,
          .fault = fault,
          .has_reference_failed = !failure.has_declined()};
}

Verdict run_guarded(const Case& call, const Setting& setting) {
  try {
    return call.calls.empty() ? run_call(call, setting)
                              : run_sequence(call, setting.backend, setting.packing);
  } catch (const Unsupported& reason) {
    return {Verdict::Status::kSkipped, {reason.what(), ""}};
  } catch (const ReferenceFailure& failure) {
    return reference_failed(call, failure);
  } catch (const std::bad_alloc&) {
    return {Verdict::Status::kSkipped, {"this machine has too little memory for the case", ""}};
  } catch (const BackendFault& fault) {
    return {Verdict::Status::kFailed, {fault.what(), "", Fault::Kind::kCrash}};
  }
}

}  // namespace

Verdict run_case(const Case& call, Backend& backend, Packing packing, const AfterPass& after_pass) {
  KeptMemory memory;
  return run_guarded(call, {backend, packing, memory, nullptr, after_pass});
}

Verdict run_case(const Case& call, Backend& backend, KeptMemory& memory) {
  return run_guarded(call, {backend, Packing::kGuarded, memory});
}

CallKind kind_of(const Case& call) { return run_case(call, *make_reference_backend()).kind; }

}  // namespace kvassay::harness
