#include "harness/judging/run_case.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <new>

#include "harness/judging/comparison.h"

namespace kvassay::harness {
namespace {

using MaybeFault = std::optional<Fault>;

std::string describe(const Error& error) {
  return fmt::format("{}: {} [{}]", kind_name(error.kind()), error.what(), error.rule());
}

std::string describe(const ExpectedError& error) {
  return fmt::format("{}{}{}", error.kind ? kind_name(*error.kind) : "an error",
                     error.message ? ": " + *error.message : "",
                     error.rule ? " [" + *error.rule + "]" : "");
}

MaybeFault check_refusal(const std::optional<ExpectedError>& wanted,
                         const std::optional<Error>& got) {
  if (!wanted && !got) return std::nullopt;
  if (!wanted) return Fault{"a call was refused that should run", "got " + describe(*got)};
  if (!got) return Fault{"a call ran that should be refused", "expected " + describe(*wanted)};
  if (wanted->kind.value_or(got->kind()) == got->kind() &&
      wanted->message.value_or(got->what()) == got->what() &&
      wanted->rule.value_or(got->rule()) == got->rule()) {
    return std::nullopt;
  }
  return Fault{"the wrong error was raised",
               fmt::format("expected {}\ngot      {}", describe(*wanted), describe(*got))};
}

std::optional<ExpectedError> as_expected(const std::optional<Error>& error) {
  if (!error) return std::nullopt;
  return ExpectedError{error->kind(), error->what(), error->rule()};
}

TensorData with_sorted_rows(TensorData tensor) {
  if (tensor.bytes.empty() || tensor.shape.size() != 2) return tensor;
  const int64_t width = tensor.row_count() * element_bytes(tensor.dtype);
  std::vector<std::vector<std::byte>> rows;
  for (auto row = tensor.bytes.begin(); row != tensor.bytes.end(); row += width) {
    rows.emplace_back(row, row + width);
  }
  std::ranges::sort(rows);
  tensor.bytes.clear();
  for (const auto& row : rows) tensor.bytes.insert(tensor.bytes.end(), row.begin(), row.end());
  return tensor;
}

void require_room(const Layout& layout) {
  constexpr int64_t kCopies = 5;  // The case, and the images of a Trial.
  static const int64_t physical = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  if (layout.backed_bytes() > physical / kCopies) throw std::bad_alloc();
}

class Trial {
 public:
  Trial(const Op& op, const Layout& layout, Backend& backend)
      : op_(op), layout_(layout), before_(layout), expected_(before_), actual_(before_) {
    run_oracle();
    result_ = backend.run(op, actual_);
  }

  Verdict verdict() const {
    Verdict verdict{.variant = result_.variant};
    if (oracle_.outcome.bad_data) verdict.kind = CallKind::kBadData;
    if (oracle_.refusal) {
      verdict.kind = CallKind::kRefused;
      verdict.rule = oracle_.refusal->rule();
    }
    MaybeFault fault =
        layout_.call().expect ? check_expectation(*layout_.call().expect) : std::nullopt;
    if (!fault) fault = check_against_oracle();
    if (fault) {
      verdict.status = Verdict::Status::kFailed;
      verdict.fault = *fault;
    }
    return verdict;
  }

 private:
  void run_oracle() {
    if (!layout_.is_tangled()) {
      oracle_ = make_reference_backend()->run(op_, expected_);
      return;
    }
    try {
      op_.check(before_.binding());
    } catch (const Error& error) {
      oracle_.refusal = error;
    }
  }

  MaybeFault check_against_oracle() const {
    if (MaybeFault fault = check_refusal(as_expected(oracle_.refusal), result_.refusal))
      return fault;
    for (const auto& [name, tensor] : oracle_.returned) {
      if (MaybeFault fault = compare_tensors(name, {}, tensor, result_.returned.at(name)))
        return fault;
    }
    return compare(expected_, actual_);
  }

  MaybeFault compare(const Image& expected, const Image& actual) const {
    Comparison comparison(before_, expected, actual);
    if (oracle_.refusal) {
      MaybeFault fault = comparison.finish();
      if (fault) fault->what = "in a refused call, " + fault->what;
      return fault;
    }
    comparison.accept(kWorkspace);
    if (comparison.is_equal()) return std::nullopt;
    if (layout_.is_tangled()) {
      comparison.accept(kStatus);
    } else {
      op_.reconcile(oracle_.outcome, comparison);
    }
    if (layout_.is_tangled() || oracle_.outcome.bad_data) comparison.accept_outputs();
    return comparison.finish();
  }

  MaybeFault check_expectation(const Expectation& expect) const {
    if (MaybeFault fault = check_refusal(expect.error, result_.refusal)) return fault;
    if (oracle_.refusal) return std::nullopt;
    if (expect.bad_data != oracle_.outcome.bad_data) {
      return Fault{expect.bad_data ? "the data is valid, but the case expects bad data"
                                   : "the data is bad, but the case does not expect that",
                   ""};
    }
    if (expect.tensors.empty()) return std::nullopt;

    // The case's values are one of the allowed results, as the backend's are. So they are judged as
    // the backend's are, against the reference. Bad data allows nearly any, and so is taken as is.
    const Image recorded(expected_);
    for (const auto& [name, wanted] : expect.tensors) {
      const bool is_judged = !expect.bad_data && !layout_.is_tangled() && wanted.has_values &&
                             recorded.binding().has_tensor(name);
      if (is_judged && has_same_layout(wanted, *recorded.binding().placement(name).tensor)) {
        recorded.binding().store(name, wanted.bytes);
      } else if (MaybeFault fault = compare_directly(name, wanted)) {
        return fault;
      }
    }
    MaybeFault fault = compare(Image(expected_), recorded);
    if (!fault) return std::nullopt;
    return Fault{
        "the case expects " + fault->what,
        "\"expected\" is the reference's result here, and \"got\" the case's\n" + fault->details};
  }

  static bool has_same_layout(const TensorData& a, const TensorData& b) {
    return a.dtype == b.dtype && a.shape == b.shape && a.rows == b.rows;
  }

  MaybeFault compare_directly(const std::string& name, const TensorData& wanted) const {
    const Traits traits = op_.traits_of(name);
    if (const auto returned = result_.returned.find(name); returned != result_.returned.end()) {
      return compare_tensors(name, traits, wanted, returned->second);
    }
    if (!actual_.binding().has_tensor(name)) return Fault{"the call has no " + name, ""};
    const TensorData got = actual_.binding().load(name);
    return traits.rows_are_unordered
               ? compare_tensors(name, traits, with_sorted_rows(wanted), with_sorted_rows(got))
               : compare_tensors(name, traits, wanted, got);
  }

  const Op& op_;
  const Layout& layout_;
  const Image before_;
  const Image expected_;
  const Image actual_;
  Result oracle_;
  Result result_;
};

}  // namespace

Verdict run_case(const Case& call, Backend& backend, Packing packing) {
  const Op& op = op_of(call);
  try {
    Layout layout(op, call, packing);
    layout.add_workspace(backend.workspace_bytes(op, layout));
    require_room(layout);
    return Trial(op, layout, backend).verdict();
  } catch (const Unsupported& reason) {
    return {Verdict::Status::kSkipped, {reason.what(), ""}};
  } catch (const std::bad_alloc&) {
    return {Verdict::Status::kSkipped, {"this machine has too little memory for the case", ""}};
  } catch (const BackendFault& fault) {
    return {Verdict::Status::kFailed, {fault.what(), ""}};
  }
}

}  // namespace kvassay::harness
