#include "harness/declared/spec.h"

#include <algorithm>
#include <ranges>

namespace kvassay::harness {

std::optional<size_t> TensorSpec::dim_of(std::string_view axis) const {
  const auto found = std::ranges::find(axes, axis);
  if (found == axes.end()) return std::nullopt;
  return found - axes.begin();
}

// A program may hold the value as a float32, whose rounding can put it just outside the range.
bool RealSpec::allows(double value) const {
  const auto is_within = [&](double least, double most) {
    return (value >= least && value <= most) || value == static_cast<float>(least) ||
           value == static_cast<float>(most);
  };
  if (listed.empty()) return is_within(low, high);
  return std::ranges::any_of(listed, [&](double each) { return is_within(each, each); });
}

const TensorSpec* Spec::find_tensor(std::string_view key) const {
  const auto found = std::ranges::find(tensors, key, &TensorSpec::name);
  return found != tensors.end() ? &*found : nullptr;
}

const SizeSpec* Spec::find_size(std::string_view key) const {
  const auto found = std::ranges::find(sizes, key, &SizeSpec::name);
  return found != sizes.end() ? &*found : nullptr;
}

std::vector<std::string> Spec::free_sizes_of(const Expression& expression) const {
  std::vector<std::string> names = expression.names();
  for (const SizeSpec& size : std::views::reverse(sizes)) {
    if (!size.formula || std::erase(names, size.name) == 0) continue;
    for (const std::string& used : size.formula->names()) {
      if (std::ranges::count(names, used) == 0) names.push_back(used);
    }
  }
  return names;
}

bool Spec::depends_on(std::string_view axis, std::string_view size) const {
  const std::vector<std::string> used = free_sizes_of(Expression(axis));
  return std::ranges::any_of(free_sizes_of(Expression(size)), [&](const std::string& each) {
    return std::ranges::count(used, each) > 0;
  });
}

bool Spec::may_share_pages(const TensorSpec& table) const {
  return std::ranges::none_of(tensors, [&](const TensorSpec& tensor) {
    return tensor.is_written() && std::ranges::any_of(tensor.axes, [&](const std::string& axis) {
             return depends_on(axis, table.into);
           });
  });
}

}  // namespace kvassay::harness
