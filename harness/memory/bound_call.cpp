#include "harness/memory/bound_call.h"

namespace kvassay::harness {
namespace {

NamedArgument scalar_argument(std::string_view name, const Argument& value) {
  if (const auto* flag = std::get_if<bool>(&value)) return {name, int64_t{*flag}};
  if (const auto* real = std::get_if<double>(&value)) return {name, *real};
  if (const auto* list = std::get_if<Integers>(&value)) return {name, *list};
  return {name, std::get<int64_t>(value)};
}

}  // namespace

std::vector<NamedArgument> arguments_over_values(const Case& call) {
  std::vector<NamedArgument> arguments;
  for (const auto& [name, value] : call.args) {
    const auto* tensor = std::get_if<TensorData>(&value);
    arguments.push_back(tensor != nullptr ? NamedArgument{name, tensor->view_of_values()}
                                          : scalar_argument(name, value));
  }
  return arguments;
}

BoundCall::BoundCall(const Binding& binding, Reader reader) : op_(binding.call().op) {
  // The tensors come from the layout, which includes those that the harness supplies, and the other
  // arguments from the case. Both are sorted by name, and are merged in that order.
  const ByName<Layout::Placement>& tensors = binding.layout().placements();
  arguments_.reserve(tensors.size() + binding.call().args.size());
  auto next = tensors.begin();
  const auto add_next_tensor = [&] {
    const auto& [name, place] = *next++;
    arguments_.push_back({name, reader == Reader::kKernel
                                    ? binding.tensor_for_kernel(place)
                                    : place.tensor->view(binding.first_element(place))});
  };
  for (const auto& [name, value] : binding.call().args) {
    if (std::holds_alternative<TensorData>(value)) continue;
    while (next != tensors.end() && next->first < name) add_next_tensor();
    arguments_.push_back(scalar_argument(name, value));
  }
  while (next != tensors.end()) add_next_tensor();
}

}  // namespace kvassay::harness
