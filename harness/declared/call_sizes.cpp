#include "harness/declared/call_sizes.h"

#include <algorithm>
#include <ranges>

#include "core/arithmetic.h"

namespace kvassay::harness {
namespace {

// If either the size or exactly one name in its formula is still unknown, works that one out and
// adds it to `sizes`.
void add_what_formula_tells(const Spec& spec, const SizeSpec& size, Sizes& sizes) {
  if (const std::optional<int64_t> value = size.formula->value(sizes))
    return void(sizes.try_emplace(size.name, *value));
  std::vector<std::string> open = size.formula->names();
  std::erase_if(open, [&](const std::string& name) { return sizes.contains(name); });
  if (open.size() != 1 || !sizes.contains(size.name) || !size.formula->is_increasing()) return;
  const int64_t target = sizes.at(size.name);
  const auto formula = [&](int64_t value) {
    sizes[open[0]] = value;
    return size.formula->value(sizes).value_or(0);
  };
  // If another factor is 0, every value gives the target, so prefer one that is allowed.
  const int64_t least = least_reaching(formula, target);
  const int64_t allowed = spec.find_size(open[0])->allowed.at_or_above(least);
  sizes[open[0]] = formula(allowed) == target ? allowed : least;
}

}  // namespace

Sizes sizes_of_call(const Spec& spec, const Case& call) {
  Sizes sizes;
  for (const SizeSpec& size : spec.sizes) {
    if (!size.argument || !call.has(size.name)) continue;
    const bool is_flag = size.argument == Parameter::Type::kFlag;
    sizes[size.name] = is_flag ? int64_t{call.flag(size.name)} : call.integer(size.name);
  }
  for (const TensorSpec& tensor : spec.tensors) {
    if (tensor.role == TensorSpec::Role::kOut || !call.has(tensor.name)) continue;
    const Integers& shape = call.tensor(tensor.name).shape;
    if (shape.size() != tensor.axes.size()) continue;
    for (size_t dim = 0; dim < shape.size(); ++dim) sizes.try_emplace(tensor.axes[dim], shape[dim]);
  }
  for (size_t pass = 0; pass < spec.sizes.size() && sizes.size() < spec.sizes.size(); ++pass) {
    for (const SizeSpec& size : spec.sizes) {
      if (size.formula) add_what_formula_tells(spec, size, sizes);
    }
  }
  return sizes;
}

void apply_formulas(const Spec& spec, Sizes& sizes) {
  for (const SizeSpec& size : spec.sizes) {
    if (size.formula) sizes[size.name] = size.formula->value(sizes).value_or(-1);
  }
}

int64_t least_reaching(const std::function<int64_t(int64_t)>& formula, int64_t target) {
  const auto candidates =
      std::views::iota(int64_t{0}, std::clamp<int64_t>(target, 0, kInt64Max - 1));
  return std::ranges::partition_point(candidates,
                                      [&](int64_t value) { return formula(value) < target; }) -
         candidates.begin();
}

Integers shape_of(const TensorSpec& tensor, const Sizes& sizes) {
  Integers shape;
  for (const std::string& axis : tensor.axes) {
    const auto found = sizes.find(axis);
    shape.push_back(found != sizes.end() ? std::max<int64_t>(found->second, 0) : 0);
  }
  return shape;
}

DType dtype_in(const Spec& spec, const TensorSpec& tensor, const Case& call) {
  const TensorSpec& leader = *spec.find_tensor(tensor.dtype_of);
  const bool is_told = call.has(leader.name) &&
                       std::ranges::count(leader.dtypes, call.tensor(leader.name).dtype) > 0;
  return is_told ? call.tensor(leader.name).dtype : leader.dtypes.front();
}

}  // namespace kvassay::harness
