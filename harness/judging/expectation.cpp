#include "harness/judging/expectation.h"

#include <fmt/format.h>

#include "core/message.h"
#include "core/real.h"
#include "harness/judging/estimates.h"
#include "harness/judging/memory_comparison.h"
#include "harness/judging/refusals.h"
#include "harness/judging/row_order.h"
#include "harness/specs/parameter.h"

namespace kvassay::harness {
namespace {

using MaybeFault = std::optional<Fault>;

MaybeFault as_fault_of_the_case(const MaybeFault& fault) {
  if (!fault) return std::nullopt;
  return Fault{"in what the case expects, " + fault->what,
               replace_all(replace_all(fault->details, "expected ", "the reference has "), "got ",
                           "the case has ")};
}

std::vector<reference::Estimate> centred_on(const TensorData& wanted,
                                            std::vector<reference::Estimate> estimates) {
  for (int64_t i = 0; i < std::ssize(estimates); ++i) {
    const reference::Estimate& each = estimates[i];
    const bool is_only_a_range =
        each.bound >= std::max(each.high - each.exact, each.exact - each.low);
    if (!each.is_unspecified() && !is_only_a_range)
      estimates[i].exact = static_cast<double>(load_number(wanted.dtype, wanted.at(i)));
  }
  return estimates;
}

// A case may state an unrounded float64 value, while its estimate allows only values of the
// result's dtype. Rounds the stated values to `dtype` where that is so.
TensorData rounded_where_needed(TensorData wanted, DType dtype,
                                std::span<const reference::Estimate> estimates) {
  for (int64_t i = 0; wanted.dtype == DType::kFloat64 && i < wanted.count(); ++i) {
    const double value = load_real(wanted.dtype, wanted.at(i));
    if (!estimate_of(estimates, wanted, i).allows(value))
      store_real(wanted.dtype, wanted.at(i), rounded_to(dtype, value));
  }
  return wanted;
}

bool have_same_rows(TensorData first, TensorData second) {
  sort_rows(first);
  sort_rows(second);
  return first.bytes == second.bytes;
}

class ExpectationJudge {
 public:
  explicit ExpectationJudge(const Trial& trial) : trial_(trial) {}

  MaybeFault check(const Expectation& expect) const {
    if (expect.is_blank) return std::nullopt;
    // A plug-in's own error is judged elsewhere, by its promises. So for a plug-in, the expected
    // error is compared with the reference's.
    const Result& refuser = trial_.support != nullptr ? oracle_ : result_;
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

    // The op may allow several results, so the case's values need not equal the backend's. Instead
    // they are judged against the reference, just as the backend's values are.
    const Image recorded(trial_.expected);
    for (const auto& [name, wanted] : expect.tensors) {
      if (is_judged(name, wanted)) {
        recorded.binding().store(name, wanted.bytes);
      } else if (MaybeFault fault = compare_directly(name, wanted)) {
        return fault;
      }
    }
    return as_fault_of_the_case(trial_.compare(Image(trial_.expected), recorded));
  }

  Unchecked find_unchecked() const {
    if (Unchecked results = find_uncompared_results(layout_, oracle_)) return results;
    const std::optional<Expectation>& expect = layout_.call().expect;
    if (!expect || oracle_.refusal) return std::nullopt;
    if (expect->bad_data && layout_.is_aliased() && !memory_.has_tensor(kStatus))
      return Fault{"the call's tensors overlap and it has no status, so bad data cannot be seen",
                   ""};
    for (const auto& [name, wanted] : expect->tensors) {
      if (Unchecked values = find_unchecked_values(name, wanted)) return values;
    }
    return std::nullopt;
  }

 private:
  bool has_defined_results() const { return !result_.raised && trial_.owed.gives_results; }

  // An expected tensor may leave out its strides, offset, storage and device. Any that it states
  // must match.
  MaybeFault check_placement(const std::string& name, const TensorData& wanted) const {
    const TensorData returned;  // A tensor that an op allocates is contiguous and on the device.
    const TensorData& got = memory_.has_tensor(name) ? *memory_.placement(name).tensor : returned;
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
    if (!has_defined_results() || trial_.owed.matches_status) return oracle_.outcome.bad_data;
    const bool is_open =
        !memory_.has_tensor(kStatus) || (oracle_.outcome.status_is_open && !is_expected);
    return is_open ? is_expected : memory_.load(kStatus).get(0) != 0;
  }

  // Whether the values that the case states are judged against the reference, instead of being
  // compared with the backend's. Bad data allows nearly any values, so values that are stated for
  // such a call must match the backend's exactly. The exception is an output with unordered rows,
  // where the backend may still choose the order and which rows fit.
  bool is_judged(const std::string& name, const TensorData& wanted) const {
    if (layout_.is_aliased() || !wanted.has_values || !memory_.has_tensor(name)) return false;
    const Layout::Placement& place = memory_.placement(name);
    return place.traits.is_output &&
           (!oracle_.outcome.bad_data || place.traits.rows_are_unordered) &&
           !is_float(wanted.dtype) && wanted.dtype == place.tensor->dtype &&
           wanted.shape == place.tensor->shape && wanted.rows == place.tensor->rows;
  }

  MaybeFault compare_directly(const std::string& name, const TensorData& wanted) const {
    const Traits traits = trial_.op.traits_of(name);
    if (const auto returned = result_.returned.find(name); returned != result_.returned.end()) {
      return compare_tensors(name, traits, wanted, returned->second);
    }
    if (!memory_.has_tensor(name)) return Fault{"the call has no " + name, ""};
    const TensorData got = memory_.load(name);
    const auto estimates = oracle_.outcome.estimates.find(name);
    const bool is_approximate =
        estimates != oracle_.outcome.estimates.end() && wanted.shape == got.shape &&
        (wanted.rows == got.rows ||
         std::ssize(estimates->second) == got.view(nullptr).element_count()) &&
        (wanted.dtype == DType::kFloat64 || wanted.dtype == got.dtype);
    if (is_lost_to_sampling(name, wanted))
      return compare_tensors(name, traits, TensorData::without_values(got.dtype, wanted.shape),
                             got);
    if (!is_approximate) return compare_tensors(name, traits, wanted, got);
    if (!wanted.has_values) return std::nullopt;
    if (MaybeFault fault =
            compare_floats(name, traits, estimates->second,
                           rounded_where_needed(wanted, got.dtype, estimates->second)))
      return as_fault_of_the_case(fault);
    return wanted.rows ? std::nullopt
                       : compare_floats(name, traits, centred_on(wanted, estimates->second), got);
  }

  bool is_lost_to_sampling(const std::string& name, const TensorData& wanted) const {
    return layout_.call().conditions.sampled && !wanted.bytes.empty() &&
           trial_.op.traits_of(name).is_output && name != kStatus;
  }

  Unchecked find_unchecked_values(const std::string& name, const TensorData& wanted) const {
    const auto because = [&](std::string_view cause) {
      return Fault{fmt::format("{}, so the expected values were not compared", cause),
                   "The case expects values in " + name + "."};
    };
    if (!has_defined_results()) return because("the kernel promises no result on bad data");
    if (is_lost_to_sampling(name, wanted)) return because("the call is sampled");
    if (wanted.bytes.empty() || !memory_.has_tensor(name)) return std::nullopt;

    const TensorData got = memory_.load(name);
    const auto estimates = oracle_.outcome.estimates.find(name);
    if (estimates != oracle_.outcome.estimates.end())
      return find_unchecked_floats({name, wanted, got}, estimates->second);
    if (!is_judged(name, wanted) || wanted.bytes == got.bytes) return std::nullopt;
    if (trial_.op.traits_of(name).rows_are_unordered && have_same_rows(wanted, got))
      return std::nullopt;

    const Image recorded(trial_.expected);
    for (const auto& [other, values] : layout_.call().expect->tensors) {
      if (is_judged(other, values)) recorded.binding().store(other, values.bytes);
    }
    const auto is_allowed = [&](const TensorData& values) {
      recorded.binding().store(name, values.bytes);
      return !trial_.compare(Image(trial_.expected), recorded);
    };
    // Each call of is_allowed() copies an image, so the number of calls is limited.
    constexpr int64_t kMostBytesCopied = int64_t{1} << 30;
    return find_unchecked_integers({name, wanted, got}, is_allowed,
                                   1 + kMostBytesCopied / layout_.backed_bytes());
  }

  const Trial& trial_;
  const Layout& layout_ = trial_.layout;
  const Binding& memory_ = trial_.actual.binding();  // The memory after the backend's run.
  const Result& oracle_ = trial_.oracle;
  const Result& result_ = trial_.result;
};

}  // namespace

std::optional<Fault> check_expectation(const Trial& trial) {
  const std::optional<Expectation>& expect = trial.layout.call().expect;
  return expect ? ExpectationJudge(trial).check(*expect) : std::nullopt;
}

Unchecked find_unchecked(const Trial& trial) { return ExpectationJudge(trial).find_unchecked(); }

}  // namespace kvassay::harness
