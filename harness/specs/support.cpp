#include "harness/specs/support.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>

#include "core/arithmetic.h"
#include "harness/specs/limits_argument.h"
#include "harness/specs/parameter.h"

namespace kvassay::harness {
namespace {

using Type = Parameter::Type;

template <class Value>
Value best_match(const std::vector<std::pair<std::string, Value>>& patterns,
                 std::string_view name) {
  const std::pair<std::string, Value>* best = nullptr;
  for (const auto& entry : patterns) {
    const bool matches = fnmatch(entry.first.c_str(), std::string(name).c_str(), 0) == 0;
    if (matches && (best == nullptr || entry.first.size() > best->first.size())) best = &entry;
  }
  return best != nullptr ? best->second : Value{};
}

bool has_layout(const TensorData& tensor, Support::Strides strides, int64_t alignment) {
  if (tensor.first_byte() % alignment != 0) return false;
  if (strides == Support::Strides::kAny || !tensor.strides) return true;
  const Tensor view = tensor.view(nullptr);
  // Even the stride of an extent of 1, which PyTorch would pass over and a kernel may not.
  if (view.strides == Tensor::contiguous(nullptr, tensor.dtype, tensor.shape).strides) return true;
  if (strides == Support::Strides::kContiguous || view.steps().back() != 1) return false;
  return std::ranges::all_of(view.steps().first(view.rank - 1), [&](int64_t stride) {
    return stride >= view.extents().back() && stride <= kInt32Max &&
           stride % std::max<int64_t>(alignment / element_bytes(tensor.dtype), 1) == 0;
  });
}

// A pool that was saved with only some of its rows is sparse too, but need not reach far.
bool has_far_offsets(const TensorData& tensor) {
  return tensor.rows && tensor.span().size() / element_bytes(tensor.dtype) > kInt32Max;
}

}  // namespace

bool is_scalar(const Parameter& parameter) {
  return parameter.name != kLimitsArgument &&
         (parameter.type == Type::kInteger || parameter.type == Type::kFlag ||
          parameter.type == Type::kChoice);
}

int64_t scalar_of(const Case& call, std::string_view key, const Parameter& parameter) {
  if (!call.has(key)) return parameter.if_absent;
  return parameter.type == Type::kFlag ? int64_t{call.flag(key)} : call.integer(key);
}

std::vector<std::string_view> size_names(const Op& op) {
  std::vector<std::string_view> names;
  const auto add = [&](std::string_view name) {
    if (!name.empty() && std::ranges::count(names, name) == 0) names.push_back(name);
  };
  for (const Parameter& parameter : op.parameters()) {
    if (is_scalar(parameter) || parameter.type == Type::kList) add(parameter.name);
    for (const Parameter& member : parameter.members) add(is_scalar(member) ? member.name : "");
    for (int dim = 0; dim < kMaxRank; ++dim) add(nth_name(parameter.traits.sizes, dim));
  }
  std::ranges::for_each(op.hidden_size_names(), add);
  return names;
}

NamedSizes sizes_of(const Op& op, const Case& call) {
  NamedSizes sizes = op.hidden_sizes(call);
  for (const Parameter& parameter : op.parameters()) {
    if (parameter.type == Type::kList)
      sizes.emplace_back(parameter.name, call.item_count(parameter.name));
    if (is_scalar(parameter) && !call.has(parameter.name))
      sizes.emplace_back(parameter.name, parameter.if_absent);
  }
  op.for_each_argument(call, [&](const std::string& key, const Parameter& parameter) {
    if (is_scalar(parameter)) sizes.emplace_back(parameter.name, scalar_of(call, key, parameter));
    if (parameter.traits.sizes.empty()) return;
    const Integers& shape = call.tensor(key).shape;
    for (int64_t dim = 0; dim < std::ssize(shape); ++dim) {
      const std::string_view name = nth_name(parameter.traits.sizes, dim);
      if (!name.empty()) sizes.emplace_back(name, shape[dim]);
    }
  });
  return sizes;
}

bool Support::takes(std::string_view argument) const {
  if (argument == kStatus) return bad_data == BadData::kFlags;
  return std::ranges::count(without, argument) == 0;
}

bool Support::takes_layout(std::string_view name, const TensorData& tensor) const {
  return has_layout(tensor, strides_of(name), alignment);
}

Support::Strides Support::strides_of(std::string_view tensor) const {
  return best_match(strides, tensor);
}

Support::Errors Support::errors_of(std::string_view rule) const {
  const bool is_about_devices =
      rule.ends_with(".device") || rule.ends_with(".on_gpu") || rule.ends_with(".on_host");
  if (is_about_devices && !tells_devices_apart) return Errors::kSkip;
  rule.remove_prefix(rule.find('.') + 1);
  return takes(rule.substr(0, rule.find('.'))) ? best_match(errors, rule) : Errors::kSkip;
}

Case Support::adapted(Case call) const {
  call.conditions.variant.clear();
  call.conditions.graph = false;
  call.conditions.stream = 0;
  if (!takes(kStatus)) call.erase(kStatus);
  call.conditions.without_status = !takes(kStatus) && op->find_parameter(kStatus) != nullptr;
  for (const std::string& name : without) {
    if (op->traits_of(name).is_hint) call.erase(name);
  }
  // A plug-in in C reads a missing integer as 0, so any other default is spelt out.
  for (const Parameter& parameter : op->parameters()) {
    if (parameter.if_absent != 0 && takes(parameter.name) && !call.has(parameter.name))
      call.set(parameter.name, parameter.if_absent);
  }
  set_limits(call, sglang_limits ? Limits::kSglang : Limits::kDefault);
  return call;
}

std::optional<std::string> Support::objection(const Case& call, std::string_view rule) const {
  const auto breaks = [&](std::initializer_list<std::string_view> checks) {
    return std::ranges::any_of(checks,
                               [&](std::string_view check) { return rule.ends_with(check); });
  };
  const bool breaks_dtype = breaks({"type"});
  const bool breaks_layout = breaks({"contiguous", "alignment", "layout", "overlap", "row_stride"});
  for (const auto& [name, value] : sizes_of(*op, call)) {
    if (!takes(name) && value != op->find_parameter(name)->if_absent)
      return fmt::format("the kernel does not take {}", name);
    const auto allowed = accepted.sizes.find(name);
    if (allowed == accepted.sizes.end() || allowed->second.contains(value)) continue;
    return fmt::format("{} is {}, and the kernel takes {}", name, value, allowed->second.text());
  }
  for (const auto& [name, value] : call.args) {
    const auto* tensor = std::get_if<TensorData>(&value);
    if (!takes(name) && (tensor != nullptr || std::holds_alternative<double>(value)))
      return "the kernel does not take " + name;
    if (const auto range = accepted.reals.find(name); range != accepted.reals.end()) {
      const auto [low, high] = range->second;
      if (const double real = std::get<double>(value); real < low || real > high)
        return fmt::format("{} is {}, and the kernel takes {} to {}", name, real, low, high);
    }
    if (tensor == nullptr) continue;
    if (op->traits_of(name).has_several_dtypes && !accepted.takes(tensor->dtype) && !breaks_dtype)
      return fmt::format("the kernel does not take {} in {}", name, dtype_name(tensor->dtype));
    if (has_far_offsets(*tensor) && !far_offsets && rule.empty())
      return "the kernel does not take far offsets";
    if (!breaks_layout && !takes_layout(name, *tensor))
      return "the kernel does not take the strides or alignment of " + name;
  }
  return std::nullopt;
}

std::string Support::specialisation(const Case& call) const {
  std::string key = call.op;
  for (const auto& [name, value] : call.args) {
    key += name;
    if (const auto* flag = std::get_if<bool>(&value)) key += *flag ? '1' : '0';
    if (op->traits_of(name).has_several_dtypes) key += dtype_name(call.tensor(name).dtype);
  }
  for (const auto& [name, value] : sizes_of(*op, call)) {
    if (std::ranges::count(recompiles, name) > 0) key += fmt::format(" {}", value);
  }
  return key;
}

bool Support::keeps_to_compiled_values(const Case& call) const {
  return std::ranges::all_of(sizes_of(*op, call), [&](const auto& size) {
    return std::ranges::count(recompiles, size.first) == 0 ||
           fuzzed.sizes.find(size.first)->second.contains(size.second);
  });
}

}  // namespace kvassay::harness
