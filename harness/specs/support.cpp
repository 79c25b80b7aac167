#include "harness/specs/support.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <cmath>

#include "core/arithmetic.h"
#include "core/real.h"
#include "harness/specs/limits_argument.h"
#include "harness/specs/parameter.h"

namespace kvassay::harness {
namespace {

using Type = Parameter::Type;

template <class Value>
Value best_match(const std::vector<std::pair<std::string, Value>>& patterns,
                 std::string_view name) {
  // A name in full beats every pattern, and a longer pattern beats a shorter one.
  const auto rank = [&](const std::string& pattern) {
    return std::pair(pattern == name, pattern.size());
  };
  const std::pair<std::string, Value>* best = nullptr;
  for (const auto& entry : patterns) {
    const bool matches = fnmatch(entry.first.c_str(), std::string(name).c_str(), 0) == 0;
    if (matches && (best == nullptr || rank(entry.first) > rank(best->first))) best = &entry;
  }
  return best != nullptr ? best->second : Value{};
}

// The alignment that allocators give, and that every kernel must therefore support.
constexpr int64_t kUsualAlignment = 16;

constexpr Support::Liberty kStrided{"strided tensors", R"(strides="contiguous")",
                                    R"("strides": "contiguous")"};
constexpr Support::Liberty kMisaligned{"tensors that do not start at a multiple of 16 bytes",
                                       "alignment=16", R"("alignment": 16)"};
constexpr Support::Liberty kFar{"offsets past 2^31 elements", "far_offsets=False",
                                R"("far_offsets": false)"};
constexpr Support::Liberty kSideStream{
    "a stream that is not the default one", "streams=False", R"("streams": false)",
    "Check that each launch, copy and fill goes to the call's stream."};
constexpr Support::Liberty kGraph{
    "capture in a CUDA graph", "graphs=False", R"("graphs": false)",
    "Check that all work goes to the call's stream, and that none waits."};

bool has_strides(const TensorData& tensor, Support::Strides strides, int64_t alignment) {
  if (strides == Support::Strides::kAny || !tensor.strides) return true;
  const Tensor view = tensor.view(nullptr);
  // This compares even the stride of an extent of 1, which PyTorch ignores but a kernel may use.
  if (view.strides == Tensor::contiguous(nullptr, tensor.dtype, tensor.shape).strides) return true;
  if (strides == Support::Strides::kContiguous || view.steps().back() != 1) return false;
  return std::ranges::all_of(view.steps().first(view.rank - 1), [&](int64_t stride) {
    return stride >= view.extents().back() && stride <= kInt32Max &&
           stride % std::max<int64_t>(alignment / element_bytes(tensor.dtype), 1) == 0;
  });
}

// Being sparse is not enough, since a pool that was saved with only some of its rows is sparse too.
bool has_far_offsets(const TensorData& tensor) {
  return tensor.rows && tensor.span().size() / element_bytes(tensor.dtype) > kInt32Max;
}

bool is_extreme(const TensorData& tensor) {
  if (!is_float(tensor.dtype) || !tensor.has_values || element_bytes(tensor.dtype) == 1)
    return false;
  const double least = tensor.dtype == DType::kFloat16 ? 65504 : std::nextafter(0x1p16, HUGE_VAL);
  for (int64_t i = 0, count = tensor.count(); i < count; ++i) {
    const double size = std::abs(load_real(tensor.dtype, tensor.at(i)));
    if (size >= least && std::isfinite(size)) return true;
  }
  return false;
}

}  // namespace

bool has_extreme_input(const Case& call) {
  return std::ranges::any_of(call.args, [&](const auto& argument) {
    if (const auto* real = std::get_if<double>(&argument.second))
      return op_of(call).declaration().empty() && std::abs(*real) > 0x1p16;
    const auto* tensor = std::get_if<TensorData>(&argument.second);
    return tensor != nullptr && op_of(call).has_free_values(argument.first) && is_extreme(*tensor);
  });
}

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
    if (is_scalar(parameter) && !parameter.is_nullable && !call.has(parameter.name))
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
  const Strides stated = strides_of(name);
  return tensor.first_byte() % alignment.value_or(1) == 0 &&
         (stated == Strides::kUnstated ||
          has_strides(tensor, stated, alignment.value_or(kUsualAlignment)));
}

std::optional<Support::Liberty> Support::liberty_of(std::string_view name,
                                                    const TensorData& tensor) const {
  if (far_offsets == Promise::kUnstated && has_far_offsets(tensor)) return kFar;
  if (strides_of(name) == Strides::kUnstated && !has_strides(tensor, Strides::kContiguous, 1))
    return kStrided;
  if (!alignment && tensor.first_byte() % kUsualAlignment != 0) return kMisaligned;
  return std::nullopt;
}

std::vector<Support::Liberty> Support::liberties_of(const Case& call) const {
  std::vector<Liberty> found;
  const auto add = [&](const Liberty& liberty) {
    if (std::ranges::count(found, liberty.what, &Liberty::what) == 0) found.push_back(liberty);
  };
  for (const auto& [name, value] : call.args) {
    const auto* tensor = std::get_if<TensorData>(&value);
    if (const auto liberty = tensor != nullptr ? liberty_of(name, *tensor) : std::nullopt)
      add(*liberty);
  }
  if (far_offsets == Promise::kUnstated && call.conditions.far_lead > 0) add(kFar);
  if (graphs == Promise::kUnstated && call.conditions.graph) add(kGraph);
  if (streams == Promise::kUnstated && call.conditions.stream != 0) add(kSideStream);
  return found;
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
  const Conditions& conditions = call.conditions;
  if (conditions.graph && graphs == Promise::kNo) return "the kernel is not run in a CUDA graph";
  if (conditions.stream != 0 && streams == Promise::kNo)
    return "the kernel is not run on another stream";
  if (conditions.far_lead > 0 && far_offsets == Promise::kNo)
    return "the kernel does not take far offsets";
  for (auto [name, value] : sizes_of(*op, call)) {
    if (name == conditions.far_axis) value += conditions.far_lead;
    if (!takes(name) &&
        (op->find_parameter(name)->is_nullable || value != op->find_parameter(name)->if_absent))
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
    if (has_far_offsets(*tensor) && far_offsets == Promise::kNo && rule.empty())
      return "the kernel does not take far offsets";
    // In a call that breaks a rule, a kernel that refuses the layout would look like one that
    // raises the wrong error.
    const bool is_unsure = !rule.empty() && liberty_of(name, *tensor) && !has_far_offsets(*tensor);
    if (!breaks_layout && (is_unsure || !takes_layout(name, *tensor)))
      return "the kernel does not take the strides or alignment of " + name;
  }
  return std::nullopt;
}

std::string Support::specialisation(const Case& call) const {
  std::string key = call.op;
  for (const Liberty& liberty : liberties_of(call)) key += liberty.what;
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
  if (std::ranges::count(recompiles, call.conditions.far_axis) > 0) return false;
  return std::ranges::all_of(sizes_of(*op, call), [&](const auto& size) {
    return std::ranges::count(recompiles, size.first) == 0 ||
           fuzzed.sizes.find(size.first)->second.contains(size.second);
  });
}

}  // namespace kvassay::harness
