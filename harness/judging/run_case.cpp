#include "harness/judging/run_case.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <new>

#include "core/message.h"
#include "core/named_call.h"
#include "harness/cases/sampling.h"
#include "harness/files/case_file.h"
#include "harness/judging/far_ends.h"
#include "harness/judging/memory_comparison.h"
#include "harness/judging/promises.h"
#include "harness/judging/races.h"
#include "harness/judging/row_order.h"
#include "harness/judging/sequence.h"
#include "harness/judging/stray_reads.h"
#include "harness/judging/unchecked.h"
#include "harness/specs/backend_abilities.h"

namespace kvassay::harness {
namespace {

using MaybeFault = std::optional<Fault>;

std::string describe(const ExpectedError& error) {
  return fmt::format("{}{}{}", error.kind ? kind_name(*error.kind) : "an error",
                     error.message ? ": " + *error.message : "",
                     error.rule ? " [" + *error.rule + "]" : "");
}

MaybeFault check_refusal(const std::optional<ExpectedError>& wanted,
                         const std::optional<Error>& got) {
  if (!wanted && !got) return std::nullopt;
  if (!wanted)
    return Fault{"a call was refused that should run", "got " + describe(*got),
                 Fault::Kind::kRefusal};
  if (!got)
    return Fault{"a call ran that should be refused", "expected " + describe(*wanted),
                 Fault::Kind::kRefusal};
  if (wanted->kind.value_or(got->kind()) == got->kind() &&
      wanted->message.value_or(got->what()) == got->what() &&
      wanted->rule.value_or(got->rule()) == got->rule()) {
    return std::nullopt;
  }
  return Fault{"the wrong error was raised",
               fmt::format("expected {}\ngot      {}", describe(*wanted), describe(*got)),
               Fault::Kind::kRefusal};
}

std::optional<ExpectedError> as_expected(const std::optional<Error>& error) {
  if (!error) return std::nullopt;
  return ExpectedError{error->kind(), error->what(), error->rule()};
}

void require_room(const Layout& layout) {
  constexpr int64_t kCopies = 5;  // The case, and the images of a Trial.
  static const int64_t physical = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  if (layout.backed_bytes() > physical / kCopies) throw std::bad_alloc();
}

// Null for a backend that keeps the whole contract.
const Support* support_of(const Backend& backend, const Op& op) {
  if (backend.supports().empty()) return nullptr;
  const auto found = backend.supports().find(op.name());
  if (found == backend.supports().end())
    throw Unsupported(fmt::format("the plug-in has no kernel for {}", op.name()));
  return &found->second;
}

class Trial {
 public:
  Trial(const Op& op, const Layout& layout, Backend& backend, Image::Memory memory)
      : op_(op),
        layout_(layout),
        backend_(backend),
        support_(support_of(backend, op)),
        before_(layout),
        expected_(before_),
        actual_(before_, std::move(memory)) {
    run_oracle();
    if (support_ != nullptr && !support_->keeps_non_finite) allow_any_value_for_non_finite_input();
    if (support_ != nullptr) require_promise(*support_, layout, oracle_);
    if (has_far_ends()) mark_far_ends(actual_.binding());
    result_ = backend.run(op, actual_);
  }

  const Image& actual() const { return actual_; }

  Verdict verdict(bool hunts_stray_reads) const {
    Verdict verdict{.variant = result_.variant};
    if (oracle_.outcome.bad_data) verdict.kind = CallKind::kBadData;
    if (oracle_.refusal) {
      verdict.kind = CallKind::kRefused;
      verdict.rule = oracle_.refusal->rule();
    }
    // A race comes first, since it explains any wrong value.
    MaybeFault fault = is_sampled() ? std::nullopt
                                    : find_forbidden_race(op_, actual_.binding(),
                                                          oracle_.outcome.bad_data, result_.races);
    if (!fault && layout_.call().expect) fault = check_expectation(*layout_.call().expect);
    if (!fault && has_far_ends()) fault = find_unwritten_far_end(actual_.binding());
    if (!fault) fault = check_against_oracle();
    const bool has_result =
        !oracle_.refusal && !result_.raised && !result_.malformed && op_.returned().empty();
    if (support_ != nullptr && hunts_stray_reads && has_result &&
        (!fault || fault->kind == Fault::Kind::kResult)) {
      if (MaybeFault read = find_stray_read(op_, backend_, before_, actual_)) fault = read;
    }
    if (fault) {
      verdict.status = Verdict::Status::kFailed;
      verdict.fault = *fault;
    } else if (const Unchecked unchecked = find_unchecked()) {
      verdict.unchecked = *unchecked;
    }
    return verdict;
  }

 private:
  bool is_sampled() const { return layout_.call().conditions.sampled; }
  bool has_far_ends() const {
    return is_sampled() && !oracle_.refusal && abilities_of(backend_.name()).is_emulated;
  }

  void run_oracle() {
    if (!layout_.is_aliased()) {
      oracle_ = make_reference_backend()->run(op_, expected_);
      return;
    }
    try {
      op_.check(before_.binding());
    } catch (const Error& error) {
      oracle_.refusal = error;
    }
  }

  void allow_any_value_for_non_finite_input() {
    for (auto& [name, estimates] : oracle_.outcome.estimates) {
      for (reference::Estimate& estimate : estimates) estimate.must_be_non_finite = false;
    }
  }

  MaybeFault check_against_oracle() const {
    if (MaybeFault fault = support_ != nullptr
                               ? check_raised(*support_, oracle_, result_.raised)
                               : check_refusal(as_expected(oracle_.refusal), result_.refusal)) {
      return fault;
    }
    if (result_.malformed) return result_.malformed;
    for (const auto& [name, tensor] : oracle_.returned) {
      if (!result_.returned.contains(name)) return Fault{name + " was not returned", ""};
      if (MaybeFault fault = compare_tensors(name, {}, tensor, result_.returned.at(name)))
        return fault;
    }
    return compare(expected_, actual_);
  }

  bool owes_nothing_on_this_data() const {
    return oracle_.outcome.bad_data && support_ != nullptr && !support_->takes(kStatus);
  }

  MaybeFault compare(const Image& expected, const Image& actual) const {
    MemoryComparison comparison(before_, expected, actual);
    if (oracle_.refusal) {
      if (support_ != nullptr && support_->refusal_may_write) comparison.accept_outputs();
      MaybeFault fault = comparison.finish();
      if (fault) fault->what = "in a refused call, " + fault->what;
      return fault;
    }
    comparison.accept(kWorkspace);
    // Even if the images are equal, which holds the reference's own rounding to the bounds.
    for (const auto& [name, estimates] : oracle_.outcome.estimates)
      comparison.require_allowed(name, estimates);
    if (comparison.is_equal()) return comparison.finish();
    if (layout_.is_aliased() || oracle_.outcome.status_is_open) comparison.accept(kStatus);
    if (!layout_.is_aliased() && !is_sampled() && !owes_nothing_on_this_data())
      op_.reconcile(oracle_.outcome, comparison);
    if (layout_.is_aliased() || is_sampled() || oracle_.outcome.bad_data)
      comparison.accept_outputs();
    return comparison.finish();
  }

  MaybeFault check_expectation(const Expectation& expect) const {
    if (expect.is_blank) return std::nullopt;
    // A plug-in's refusal is judged by its promises, against the reference's.
    const Result& refuser = support_ != nullptr ? oracle_ : result_;
    if (MaybeFault fault = check_refusal(expect.error, refuser.refusal)) return fault;
    if (oracle_.refusal) return std::nullopt;
    if (expect.bad_data != is_bad_data(expect.bad_data)) {
      return Fault{expect.bad_data ? "the data is valid, but the case expects bad data"
                                   : "the data is bad, but the case does not expect that",
                   ""};
    }
    if (expect.tensors.empty() || !has_defined_results()) return std::nullopt;
    for (const auto& [name, wanted] : expect.tensors) {
      if (MaybeFault fault = check_placement(name, wanted)) return fault;
    }

    // The case's values are one of the allowed results, as the backend's are. So they are judged as
    // the backend's are, against the reference.
    const Image recorded(expected_);
    for (const auto& [name, wanted] : expect.tensors) {
      if (is_judged(name, wanted)) {
        recorded.binding().store(name, wanted.bytes);
      } else if (MaybeFault fault = compare_directly(name, wanted)) {
        return fault;
      }
    }
    return as_fault_of_the_case(compare(Image(expected_), recorded));
  }

  bool has_defined_results() const { return !result_.raised && !owes_nothing_on_this_data(); }

  // An expected tensor need not say where it lies. If it does, that must be true.
  MaybeFault check_placement(const std::string& name, const TensorData& wanted) const {
    const TensorData returned;  // A tensor that an op allocates is contiguous and on the device.
    const TensorData& got =
        actual_.binding().has_tensor(name) ? *actual_.binding().placement(name).tensor : returned;
    const Tensor contiguous = Tensor::contiguous(nullptr, wanted.dtype, wanted.shape);
    const Integers strides =
        got.strides.value_or(Integers(contiguous.steps().begin(), contiguous.steps().end()));
    const std::initializer_list<std::pair<std::string_view, bool>> claims{
        {"strides", wanted.strides.value_or(strides) == strides},
        {"offset", wanted.first_byte() == 0 || wanted.first_byte() == got.first_byte()},
        {"storage", wanted.storage.empty() || wanted.storage == got.storage},
        {"device", !wanted.on_host || got.on_host}};
    for (const auto& [key, holds] : claims) {
      if (!holds)
        return Fault{fmt::format("in what the case expects, {} has the wrong {}", name, key), ""};
    }
    return std::nullopt;
  }

  // With overlapping tensors the reference cannot classify the data, and some bad data need not be
  // noticed. In both cases the backend's status flag decides.
  bool is_bad_data(bool is_expected) const {
    if (!has_defined_results()) return oracle_.outcome.bad_data;
    if (!layout_.is_aliased() && !oracle_.outcome.status_is_open) return oracle_.outcome.bad_data;
    const Binding& memory = actual_.binding();
    const bool is_open =
        !memory.has_tensor(kStatus) || (oracle_.outcome.status_is_open && !is_expected);
    return is_open ? is_expected : memory.load(kStatus).get(0) != 0;
  }

  // Bad data allows nearly any values, so a case that names some means just those. Only the order
  // of a ring's rows, and which of them fit, stay free.
  bool is_judged(const std::string& name, const TensorData& wanted) const {
    if (layout_.is_aliased() || !wanted.has_values || !actual_.binding().has_tensor(name))
      return false;
    const Layout::Placement& place = actual_.binding().placement(name);
    return place.traits.is_output &&
           (!oracle_.outcome.bad_data || place.traits.rows_are_unordered) &&
           !is_float(wanted.dtype) && wanted.dtype == place.tensor->dtype &&
           wanted.shape == place.tensor->shape && wanted.rows == place.tensor->rows;
  }

  static MaybeFault as_fault_of_the_case(const MaybeFault& fault) {
    if (!fault) return std::nullopt;
    return Fault{"in what the case expects, " + fault->what,
                 replace_all(replace_all(fault->details, "expected ", "the reference has "), "got ",
                             "the case has ")};
  }

  MaybeFault compare_directly(const std::string& name, const TensorData& wanted) const {
    const Traits traits = op_.traits_of(name);
    if (const auto returned = result_.returned.find(name); returned != result_.returned.end()) {
      return compare_tensors(name, traits, wanted, returned->second);
    }
    if (!actual_.binding().has_tensor(name)) return Fault{"the call has no " + name, ""};
    const TensorData got = actual_.binding().load(name);
    const auto estimates = oracle_.outcome.estimates.find(name);
    const bool is_approximate = estimates != oracle_.outcome.estimates.end() &&
                                wanted.shape == got.shape &&
                                (wanted.dtype == DType::kFloat64 || wanted.dtype == got.dtype);
    if (is_lost_to_sampling(name, wanted))
      return compare_tensors(name, traits, TensorData::without_values(got.dtype, wanted.shape),
                             got);
    if (!is_approximate) return compare_tensors(name, traits, wanted, got);
    if (!wanted.has_values) return std::nullopt;
    if (MaybeFault fault = compare_floats(name, traits, estimates->second, wanted))
      return as_fault_of_the_case(fault);
    return wanted.rows ? std::nullopt
                       : compare_floats(name, traits, centred_on(wanted, estimates->second), got);
  }

  static std::vector<reference::Estimate> centred_on(const TensorData& wanted,
                                                     std::vector<reference::Estimate> estimates) {
    for (int64_t i = 0; i < std::ssize(estimates); ++i) {
      if (!estimates[i].is_unspecified())
        estimates[i].exact = static_cast<double>(load_number(wanted.dtype, wanted.at(i)));
    }
    return estimates;
  }

  bool is_lost_to_sampling(const std::string& name, const TensorData& wanted) const {
    return is_sampled() && !wanted.bytes.empty() && op_.traits_of(name).is_output &&
           name != kStatus;
  }

  // What the case asks for that a run without a fault has not shown to be true.
  Unchecked find_unchecked() const {
    if (Unchecked results = find_uncompared_results(layout_, oracle_)) return results;
    const std::optional<Expectation>& expect = layout_.call().expect;
    if (!expect || oracle_.refusal) return std::nullopt;
    if (expect->bad_data && layout_.is_aliased() && !actual_.binding().has_tensor(kStatus))
      return Fault{"the call's tensors overlap and it has no status, so bad data cannot be seen",
                   ""};
    for (const auto& [name, wanted] : expect->tensors) {
      if (Unchecked values = find_unchecked_values(name, wanted)) return values;
    }
    return std::nullopt;
  }

  Unchecked find_unchecked_values(const std::string& name, const TensorData& wanted) const {
    const auto because = [&](std::string_view cause) {
      return Fault{fmt::format("{}, so the expected values were not compared", cause),
                   "The case expects values in " + name + "."};
    };
    if (!has_defined_results()) return because("the kernel promises no result on bad data");
    if (is_lost_to_sampling(name, wanted)) return because("the call is sampled");
    if (wanted.bytes.empty() || !actual_.binding().has_tensor(name)) return std::nullopt;

    const TensorData got = actual_.binding().load(name);
    const auto estimates = oracle_.outcome.estimates.find(name);
    if (estimates != oracle_.outcome.estimates.end())
      return find_unchecked_floats({name, wanted, got}, estimates->second);
    if (!is_judged(name, wanted) || wanted.bytes == got.bytes) return std::nullopt;
    if (op_.traits_of(name).rows_are_unordered && have_same_rows(wanted, got)) return std::nullopt;

    const Image recorded(expected_);
    for (const auto& [other, values] : layout_.call().expect->tensors) {
      if (is_judged(other, values)) recorded.binding().store(other, values.bytes);
    }
    const auto is_allowed = [&](const TensorData& values) {
      recorded.binding().store(name, values.bytes);
      return !compare(Image(expected_), recorded);
    };
    constexpr int64_t kMostBytesCopied = int64_t{1} << 30;  // Each question copies an image.
    return find_unchecked_integers({name, wanted, got}, is_allowed,
                                   1 + kMostBytesCopied / layout_.backed_bytes());
  }

  static bool have_same_rows(TensorData first, TensorData second) {
    sort_rows(first);
    sort_rows(second);
    return first.bytes == second.bytes;
  }

  const Op& op_;
  const Layout& layout_;
  Backend& backend_;
  const Support* support_;
  const Image before_;
  const Image expected_;
  const Image actual_;
  Result oracle_;
  Result result_;
};

bool is_adapted(const Case& call, const Support& support) {
  Case outline{.op = call.op, .conditions = call.conditions};
  for (const auto& [name, value] : call.args)
    outline.set(name, std::holds_alternative<TensorData>(value) ? TensorData() : value);
  return support.adapted(outline) == outline;
}

// Other limits, or the loss of a hint, could turn what a case expects upside down.
Case adapt(const Case& call, const Support& support) {
  Case adapted = support.adapted(call);
  const auto outcome = [](Case each) {
    each.expect.reset();
    const Verdict verdict = run_case(each, *make_reference_backend());
    return std::pair(verdict.kind, verdict.rule);
  };
  if (call.expect && outcome(call) != outcome(adapted))
    throw Unsupported("it depends on limits or arguments that the kernel does not have");
  return adapted;
}

// `memory` is where the backend runs the call; it is allocated if it is empty.
Verdict run_call(const Case& given, Backend& backend, Packing packing, Image::Memory& memory,
                 Storages* storages, const AfterPass& after_pass = {}) {
  if (given.conditions.sampled && !is_sampled(given)) {
    Case whole = given;
    whole.conditions.sampled = false;
    return run_call(whole, backend, packing, memory, storages, after_pass);
  }
  if (given.conditions.sampled && !abilities_of(backend.name()).samples_calls)
    throw Unsupported("only the emulator can sample a call");
  const Op& op = op_of(given);
  const Support* support = support_of(backend, op);
  const bool is_ready = support == nullptr || is_adapted(given, *support);
  const Case adapted = is_ready ? Case() : adapt(given, *support);
  const Case& call = is_ready ? given : adapted;
  Layout layout(op, call, packing);
  layout.add_workspace(backend.workspace_bytes(op, layout));
  require_room(layout);
  const Trial trial(op, layout, backend, memory);
  memory = trial.actual().memory();
  if (storages != nullptr) storages->keep(trial.actual().binding());
  Verdict verdict = trial.verdict(/*hunts_stray_reads=*/!after_pass);
  if (after_pass && verdict.status == Verdict::Status::kPassed) after_pass(verdict);
  return verdict;
}

// All that a captured graph fixes of a call.
std::string launch_signature(Case call) {
  Case launch{.op = call.op, .args = std::move(call.args)};
  launch.conditions.variant = call.conditions.variant;
  launch.conditions.without_status = call.conditions.without_status;
  for (auto& [name, value] : launch.args) {
    if (auto* tensor = std::get_if<TensorData>(&value)) tensor->has_values = false;
  }
  return write_case(launch);
}

// Calls that differ only in their tensors' values run in the same memory, and from the same graph.
Verdict run_sequence(const Case& sequence, Backend& backend, Packing packing) {
  static uint64_t last_graph_id = 0;
  struct Launch {
    uint64_t graph_id = ++last_graph_id;
    Image::Memory memory;
  };
  ByName<Launch> launches;
  Storages storages;
  Verdict verdict;
  Fault first_unchecked;
  for (size_t i = 0; i < sequence.calls.size() && verdict.status == Verdict::Status::kPassed; ++i) {
    Case call = storages.fill(sequence.calls[i]);
    if (was_saved_by_the_fuzzer(sequence)) call.note = sequence.note;
    Launch& launch = launches[launch_signature(call)];
    call.conditions.graph_id = launch.graph_id;
    verdict = run_call(call, backend, packing, launch.memory, &storages);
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

}  // namespace

Verdict run_case(const Case& call, Backend& backend, Packing packing, const AfterPass& after_pass) {
  try {
    Image::Memory memory;
    return call.calls.empty() ? run_call(call, backend, packing, memory, nullptr, after_pass)
                              : run_sequence(call, backend, packing);
  } catch (const Unsupported& reason) {
    return {Verdict::Status::kSkipped, {reason.what(), ""}};
  } catch (const std::bad_alloc&) {
    return {Verdict::Status::kSkipped, {"this machine has too little memory for the case", ""}};
  } catch (const BackendFault& fault) {
    return {Verdict::Status::kFailed, {fault.what(), "", Fault::Kind::kCrash}};
  }
}

CallKind kind_of(const Case& call) { return run_case(call, *make_reference_backend()).kind; }

}  // namespace kvassay::harness
