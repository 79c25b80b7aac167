#include "harness/declared/spec_page.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

namespace kvassay::harness {
namespace {

std::string meaning_of(const TensorSpec& tensor) {
  using Role = TensorSpec::Role;
  constexpr std::array kUniqueness{"", ", all different", ", all different in each row"};
  switch (tensor.role) {
    case Role::kIn:
      return "read";
    case Role::kInOut:
      return "changed in place";
    case Role::kOut:
      return "written";
    case Role::kIndex:
      return fmt::format("indices into {}{}{}", tensor.into,
                         kUniqueness.at(static_cast<size_t>(tensor.uniqueness)),
                         tensor.skip ? fmt::format(", or {} for padding", *tensor.skip) : "");
    case Role::kOffsets:
      return "running sums from 0 to " + tensor.into;
    case Role::kLengths:
      return fmt::format("lengths from {} to {}", tensor.least->text(), tensor.most->text());
    default:
      return fmt::format("indices into {}, enough for {} with a page size of {}", tensor.into,
                         tensor.lengths, tensor.page);
  }
}

std::string describe_tensor(const TensorSpec& tensor) {
  std::vector<std::string_view> dtypes(tensor.dtypes.size());
  std::ranges::transform(tensor.dtypes, dtypes.begin(), dtype_name);
  std::string text =
      fmt::format("[{}] {}; {}", fmt::join(tensor.axes, ", "),
                  tensor.dtype_of == tensor.name ? fmt::format("in {}", fmt::join(dtypes, " or "))
                                                 : "in the dtype of " + tensor.dtype_of,
                  meaning_of(tensor));
  if (tensor.values)
    text += fmt::format("; values from {:g} to {:g}", tensor.values->first, tensor.values->second);
  if (tensor.is_optional) text += "; optional";
  if (tensor.is_judged) text += "; judged by a function";
  if (tensor.tolerance)
    text +=
        fmt::format("; rtol {}, atol {}", tensor.tolerance->relative, tensor.tolerance->absolute);
  return text;
}

std::string describe_size(const SizeSpec& size) {
  if (!size.choices.empty()) return fmt::to_string(fmt::join(size.choices, ", "));
  if (size.argument == Parameter::Type::kFlag && size.allowed.list.size() > 1) return "a flag";
  return size.formula ? size.formula->text() : size.allowed.text();
}

}  // namespace

std::string describe_spec(const Spec& spec) {
  std::string text;
  const auto add = [&](std::string_view kind, std::string_view name, std::string_view meaning) {
    text += fmt::format("  {:<9}{:<13} {}\n", kind, name, meaning);
  };
  for (const TensorSpec& tensor : spec.tensors) add("tensor", tensor.name, describe_tensor(tensor));
  for (const RealSpec& real : spec.reals) {
    add("scalar", real.name,
        real.listed.empty() ? fmt::format("{} to {}", real.low, real.high)
                            : fmt::to_string(fmt::join(real.listed, ", ")));
  }
  for (const SizeSpec& size : spec.sizes) {
    if (is_identifier(size.name))
      add(size.argument ? "scalar" : "size", size.name, describe_size(size));
  }
  for (const Constraint& constraint : spec.constraints) {
    if (constraint.source == "constraints") add("holds", "", constraint.holds.text());
  }
  for (const OwnRule& rule : spec.rules) add("rule", rule.name, rule.holds.text());
  return text;
}

}  // namespace kvassay::harness
