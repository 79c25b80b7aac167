#include "harness/declared/declared_oracle.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <new>

#include "core/real.h"
#include "harness/declared/call_generator.h"
#include "harness/declared/call_sizes.h"
#include "harness/declared/derived_bounds.h"
#include "harness/specs/reference_failure.h"

namespace kvassay::harness {
namespace {

// The reference gets a dense copy of each tensor, but a sparse tensor's shape may be too large for
// any memory.
constexpr int64_t kMostElementsCopied = int64_t{1} << 28;

TensorData outline_with_strides(const Tensor& tensor) {
  return {.dtype = tensor.dtype,
          .shape = {tensor.extents().begin(), tensor.extents().end()},
          .strides = Integers(tensor.steps().begin(), tensor.steps().end())};
}

TensorData contiguous_copy(const Tensor& tensor, bool has_values) {
  TensorData data = outline_with_strides(tensor);
  data.has_values = has_values;
  if (has_values) {
    if (data.count() > kMostElementsCopied) throw std::bad_alloc();
    data.bytes.resize(data.count() * element_bytes(data.dtype));
    data.for_each_run([&](const TensorData::Run& run) {
      std::memcpy(data.at(run.index), tensor.as<std::byte>() + run.offset, run.bytes);
    });
  }
  data.strides.reset();
  return data;
}

void store_result(const DerivedBounds& bounds, const TensorSpec& result, const Tensor& target) {
  const TensorData& exact = bounds.exact().tensor(result.name);
  const std::vector<bool> is_written = bounds.written_elements(result.name);
  const int64_t size = element_bytes(target.dtype);
  outline_with_strides(target).for_each_run([&](const TensorData::Run& run) {
    std::byte* to = target.as<std::byte>() + run.offset;
    for (int64_t i = run.index; i < run.index + run.bytes / size; ++i, to += size) {
      if (!is_written[i]) continue;
      is_float(target.dtype) ? store_real(target.dtype, to, load_real(exact.dtype, exact.at(i)))
                             : void(std::memcpy(to, exact.at(i), size));
    }
  });
}

std::optional<std::string> ask_judge(const UserReference& reference, const DerivedBounds& bounds,
                                     const std::string& result, const Case& after) {
  const ReferenceRuns& runs = bounds.runs();
  std::optional<std::string> complaint = reference.judge(result, runs.with_results(after));
  if (!complaint) return std::nullopt;
  if (const std::optional<std::string> mistake = runs.find_wrong_judge(result, bounds.exact()))
    throw ReferenceFailure(*mistake);
  return complaint;
}

}  // namespace

Case case_of(const Op& op, const NamedCall& call, Values values) {
  Case copy{.op = std::string(op.name()), .declared_op = &op};
  for (const Parameter& parameter : op.parameters()) {
    const NamedArgument* argument = call.find(parameter.name);
    if (argument == nullptr && (parameter.traits.has_default || parameter.traits.is_result))
      continue;
    if (argument == nullptr)
      throw WrongCall(fmt::format("{} needs the argument {}", op.name(), parameter.name));
    if (const auto* tensor = std::get_if<Tensor>(&argument->value)) {
      const bool is_chosen = values == Values::kOfInputs ||
                             (values == Values::kOfIntegers && !is_float(tensor->dtype));
      copy.set(parameter.name, contiguous_copy(*tensor, is_chosen && !parameter.traits.is_result));
    } else if (const auto* number = std::get_if<int64_t>(&argument->value)) {
      const bool is_flag = parameter.type == Parameter::Type::kFlag;
      copy.set(parameter.name, is_flag ? Argument(*number != 0) : *number);
    } else {
      copy.set(parameter.name, std::get<double>(argument->value));
    }
  }
  return copy;
}

reference::Outcome DeclaredOracle::run(Case call, const NamedCall& memory) const {
  if (holds_bad_data(spec_, sizes_of_call(spec_, call), call, /*reads_floats=*/true))
    return {.bad_data = true};
  if (!reference_) return {};
  std::call_once(has_surveyed_, [&] { survey_ = survey_reference(spec_, *reference_); });
  if (!survey_.mistake.empty()) throw ReferenceFailure(survey_.mistake);

  const auto bounds = std::make_shared<DerivedBounds>(
      ReferenceRuns(spec_, *reference_, std::move(call)), survey_.copies);
  reference::Outcome outcome;
  bounds->estimate(outcome);
  outcome.widen = [bounds](reference::Outcome& same) {
    const bool is_wider = bounds->widen();
    if (is_wider) bounds->estimate(same);
    return is_wider;
  };
  for (const TensorSpec& tensor : spec_.tensors) {
    const NamedArgument* target = memory.find(tensor.name);
    if (!tensor.is_written() || target == nullptr) continue;
    store_result(*bounds, tensor, std::get<Tensor>(target->value));
    if (!tensor.is_judged) continue;
    outcome.judges[tensor.name] = [this, bounds, &tensor](const NamedCall& after) {
      Case results;
      for (const NamedArgument& argument : after.arguments) {
        const TensorSpec* each = spec_.find_tensor(argument.name);
        if (each != nullptr && each->is_written())
          results.set(argument.name, contiguous_copy(std::get<Tensor>(argument.value), true));
      }
      return ask_judge(*reference_, *bounds, tensor.name, results);
    };
  }
  return outcome;
}

}  // namespace kvassay::harness
