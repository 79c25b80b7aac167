// A case, and what the reference makes of it, in Python's terms.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "harness/backends/backend.h"
#include "python/native/description.h"

namespace kvassay::python {
namespace {

using harness::TensorData;

constexpr int64_t kMostValues = 1 << 20;

nb::list values_of(const TensorData& tensor) {
  nb::list values;
  for (int64_t i = 0, count = tensor.count(); i < count; ++i) {
    is_float(tensor.dtype)
        ? values.append(static_cast<double>(harness::load_number(tensor.dtype, tensor.at(i))))
        : values.append(tensor.get(i));
  }
  return values;
}

bool can_be_made(const TensorData& tensor) {
  const auto is_negative = [](int64_t value) { return value < 0; };
  return tensor.byte_offset == 0 && tensor.count() <= kMostValues &&
         std::ranges::none_of(tensor.shape, is_negative) &&
         std::ranges::none_of(tensor.strides.value_or(harness::Integers()), is_negative);
}

nb::dict describe_tensor(const TensorData& tensor) {
  nb::dict entry;
  entry["dtype"] = dtype_name(tensor.dtype);
  entry["shape"] = tensor.shape;
  if (tensor.has_values) entry["values"] = values_of(tensor);
  if (tensor.strides) entry["strides"] = *tensor.strides;
  if (tensor.offset != 0) entry["offset"] = tensor.offset;
  if (tensor.rows) entry["rows"] = *tensor.rows;
  if (tensor.on_host) entry["host"] = true;
  return entry;
}

// None stands for a value that the contract leaves open.
nb::list expected_values(const harness::Binding& after, const std::string& name,
                         const std::vector<harness::Range>& contested) {
  const TensorData tensor = after.load(name);
  nb::list values = values_of(tensor);
  const auto first = reinterpret_cast<int64_t>(after.first_element(after.placement(name)));
  const int64_t size = element_bytes(tensor.dtype);
  tensor.for_each_run([&](const TensorData::Run& run) {
    const int64_t begin = first + run.offset;
    for (const harness::Range& range : contested) {
      for (int64_t at = std::max(range.begin, begin); at < std::min(range.end, begin + run.bytes);
           at += size)
        values[run.index + (at - begin) / size] = nb::none();
    }
  });
  return values;
}

// Each value is a pair: the least and the most that is right.
nb::list expected_ranges(const std::vector<reference::Estimate>& estimates) {
  nb::list ranges;
  for (const reference::Estimate& estimate : estimates) {
    if (estimate.is_unspecified()) {
      ranges.append(nb::none());
    } else if (std::isinf(estimate.exact)) {
      ranges.append(estimate.exact);
    } else {
      ranges.append(nb::make_tuple(std::max(estimate.exact - estimate.bound, estimate.low),
                                   std::min(estimate.exact + estimate.bound, estimate.high)));
    }
  }
  return ranges;
}

nb::dict expected_tensors(const harness::Binding& after, const harness::Result& oracle,
                          const std::vector<harness::Range>& contested) {
  nb::dict expected;
  for (const auto& [name, placement] : after.layout().placements()) {
    if (!placement.traits.is_output || oracle.refusal) continue;
    if (oracle.outcome.bad_data && name != harness::kStatus) continue;
    const auto estimates = oracle.outcome.estimates.find(name);
    if (estimates == oracle.outcome.estimates.end()) {
      expected[name.c_str()] = expected_values(after, name, contested);
    } else if (!placement.tensor->rows) {
      expected[name.c_str()] = expected_ranges(estimates->second);
    }
  }
  return expected;
}

}  // namespace

nb::object describe_call(const harness::Case& given, const harness::Support& support) {
  const harness::Case call = support.adapted(given);
  const harness::Op& op = op_of(call);
  const harness::Layout layout(op, call, harness::Packing::kGuarded);
  if (layout.is_tangled()) return nb::none();
  nb::dict tensors;
  nb::dict scalars;
  nb::list outputs;
  nb::list unordered;
  for (const auto& [name, placement] : layout.placements()) {
    if (!can_be_made(*placement.tensor)) return nb::none();
    tensors[name.c_str()] = describe_tensor(*placement.tensor);
    if (placement.traits.is_output) outputs.append(name);
    if (placement.traits.rows_are_unordered) unordered.append(name);
  }
  for (const auto& [name, value] : call.args) {
    if (!std::holds_alternative<TensorData>(value))
      scalars[name.c_str()] = to_python(value, *op.find_parameter(name));
  }

  const harness::Image image(layout);
  const harness::Result oracle = harness::make_reference_backend()->run(op, image);
  const bool is_valid = !oracle.refusal && !oracle.outcome.bad_data;
  if (!oracle.returned.empty()) return nb::none();
  nb::dict spare_rows;
  for (const auto& [name, rows] :
       oracle.refusal ? harness::ByName<harness::Integers>() : op.spare_rows(call))
    spare_rows[name.c_str()] = rows;

  nb::dict description;
  description["op"] = call.op;
  description["tensors"] = tensors;
  description["scalars"] = scalars;
  description["outputs"] = outputs;
  description["unordered"] = unordered;
  description["spare_rows"] = spare_rows;
  description["is_bad_data"] = oracle.outcome.bad_data;
  description["expected"] =
      expected_tensors(image.binding(), oracle,
                       is_valid ? op.contested(image.binding()) : std::vector<harness::Range>());
  description["refusal"] = nb::none();
  if (oracle.refusal) {
    const auto strictness = support.errors_of(oracle.refusal->rule());
    using Errors = harness::Support::Errors;
    description["refusal"] = nb::make_tuple(
        strictness >= Errors::kKind ? kind_name(oracle.refusal->kind()) : "Exception",
        strictness == Errors::kExact ? nb::cast(oracle.refusal->what()) : nb::none());
  }
  return description;
}

}  // namespace kvassay::python
