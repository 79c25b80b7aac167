#include "harness/shrinking/features.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <set>

#include "core/arithmetic.h"
#include "harness/files/case_file.h"
#include "harness/shrinking/special_places.h"
#include "harness/specs/op.h"
#include "harness/specs/parameter.h"

namespace kvassay::harness {
namespace {

using Type = Parameter::Type;

constexpr std::string_view kLayout = "the layout of ";
constexpr std::string_view kAlignment = "the alignment of ";
constexpr std::string_view kFarOffsets = "far offsets in ";

const TensorData* find_tensor(const Case& call, std::string_view name) {
  const auto found = call.args.find(name);
  return found != call.args.end() ? std::get_if<TensorData>(&found->second) : nullptr;
}

void mark(Features& features, std::string_view name) {
  features.choices[std::string(name)] = feature::kPresent;
}

// Returns each request's length along the dimension. The list is empty unless a tensor of offsets
// divides the dimension among requests.
Integers lengths_along(const Case& call, const Dimension& dimension) {
  const std::string offsets = offsets_along(call, dimension);
  if (offsets.empty()) return {};
  Integers lengths = call.tensor(offsets).integers();
  std::adjacent_difference(lengths.begin(), lengths.end(), lengths.begin());
  lengths.erase(lengths.begin());
  return lengths;
}

void add_sizes(const Case& call, const std::vector<Dimension>& dimensions, Features& features) {
  std::vector<std::pair<Size, Integers>> sizes;
  for (const Dimension& dimension : dimensions) {
    const Integers lengths = lengths_along(call, dimension);
    if (const auto size = size_along(call, dimension)) {
      features.numbers[size->name].push_back(size->value);
      sizes.emplace_back(*size, lengths);
    }
    const std::string offsets = offsets_along(call, dimension);
    if (offsets.empty()) continue;
    const std::set<int64_t> distinct(lengths.begin(), lengths.end());
    features.numbers[feature::request_length(offsets)].assign(distinct.begin(), distinct.end());
  }
  for (const auto& [size, lengths] : sizes) {
    for (const auto& [other, other_lengths] : sizes) {
      const bool is_larger = !lengths.empty() && lengths.size() == other_lengths.size()
                                 ? !std::ranges::equal(lengths, other_lengths, std::less_equal())
                                 : size.value > other.value;
      if (!is_larger) continue;
      mark(features, feature::more(size.name, other.name));
      mark(features, feature::unequal(size.name, other.name));
    }
  }
}

void add_arguments(const Case& call, const std::vector<Dimension>& dimensions, Features& features) {
  const Op& op = op_of(call);
  for (const Parameter& parameter : op.parameters()) {
    const std::string name(parameter.name);
    if (parameter.type == Type::kFlag || parameter.type == Type::kChoice) {
      features.choices[name] = feature::kUnset;
    } else if (call.item_count(name) > 0 ||
               (call.has(name) && parameter.traits.has_default && !parameter.traits.is_result)) {
      mark(features, name);
    }
  }
  op.for_each_argument(call, [&](const std::string& key, const Parameter& parameter) {
    if (parameter.type == Type::kFlag) features.choices[key] = call.flag(key) ? "true" : "false";
    if (parameter.type == Type::kChoice) {
      const int64_t index = call.integer(key);
      const bool is_listed = index >= 0 && index < std::ssize(parameter.choices);
      features.choices[key] = is_listed ? parameter.choices[index] : "invalid";
    }
    if (parameter.type == Type::kInteger && !holds_places(dimensions, key))
      features.numbers[key].push_back(call.integer(key));
    if (parameter.traits.has_several_dtypes)
      features.choices[feature::dtype(key)] = dtype_name(call.tensor(key).dtype);
  });
}

void add_layouts(const Case& call, Features& features) {
  for (const auto& [name, value] : call.args) {
    const auto* tensor = std::get_if<TensorData>(&value);
    if (tensor == nullptr) continue;
    const auto mark_aspect = [&](std::string_view aspect) {
      mark(features, fmt::format("{}{}", aspect, name));
    };
    if (tensor->span().end > kInt32Max) mark_aspect(kFarOffsets);
    if (tensor->strides || !tensor->storage.empty()) mark_aspect(kLayout);
    if (tensor->first_byte() != 0) mark_aspect(kAlignment);
  }
}

void add_values(const Case& call, Features& features) {
  for (const std::string& name : data_tensors(call)) {
    const TensorData& tensor = call.tensor(name);
    Number largest = 0;
    bool has_negative = false;
    bool has_non_finite = false;
    for (int64_t i = 0, count = tensor.count(); i < count; ++i) {
      const Number value = load_number(tensor.dtype, tensor.at(i));
      has_negative |= value < 0;
      has_non_finite |= !std::isfinite(value);
      if (std::isfinite(value)) largest = std::max(largest, std::fabs(value));
    }
    features.numbers[feature::magnitude(name)] = {
        static_cast<int64_t>(std::min<Number>(largest, kInt64Max))};
    if (has_negative) mark(features, feature::negative(name));
    if (has_non_finite) mark(features, feature::non_finite(name));
  }
}

// FNV-1a, since std::hash may differ from one build to the next.
std::string fingerprint(Case call) {
  call.note.clear();
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : write_case(call)) hash = (hash ^ byte) * 0x100000001b3;
  return fmt::format("{:016x}", hash);
}

}  // namespace

namespace feature {

std::string request_length(std::string_view offsets) {
  return fmt::format("a request's length in {}", offsets);
}
std::string dtype(std::string_view tensor) { return fmt::format("the dtype of {}", tensor); }
std::string magnitude(std::string_view tensor) {
  return fmt::format("the largest magnitude in {}", tensor);
}
std::string negative(std::string_view tensor) {
  return fmt::format("a negative value in {}", tensor);
}
std::string non_finite(std::string_view tensor) {
  return fmt::format("a NaN or an infinity in {}", tensor);
}
std::string more(std::string_view larger, std::string_view smaller) {
  return fmt::format("more {} than {}", larger, smaller);
}
std::string unequal(std::string_view one, std::string_view other) {
  return fmt::format("{} != {}", std::min(one, other), std::max(one, other));
}
bool is_layout(std::string_view name) {
  return name.starts_with(kLayout) || name.starts_with(kAlignment) || name.starts_with(kFarOffsets);
}

}  // namespace feature

Features features_of(const Case& call, std::string_view variant) {
  Features features;
  if (call.expect || !call.calls.empty())
    features.choices[std::string(feature::kWholeCase)] = fingerprint(call);
  if (!call.calls.empty()) return features;

  const std::vector<Dimension> dimensions = op_of(call).dimensions(call);
  add_sizes(call, dimensions, features);
  for (const Dimension& dimension : dimensions) {
    for (const SpecialPlace& place : special_places(call, dimension))
      mark(features, place.feature());
  }
  add_arguments(call, dimensions, features);
  add_layouts(call, features);
  add_values(call, features);
  if (!variant.empty()) features.choices[std::string(feature::kVariant)] = variant;
  if (call.conditions.graph) mark(features, feature::kGraph);
  if (call.conditions.graph || call.conditions.stream != 0) mark(features, feature::kSideStream);
  if (call.conditions.far_lead > 0)
    mark(features, fmt::format("{}{}", kFarOffsets, call.conditions.far_axis));
  if (call.conditions.sampled) mark(features, feature::kSampled);
  return features;
}

std::optional<Size> size_along(const Case& call, const Dimension& dimension) {
  std::optional<Size> unnamed;
  for (const auto& [name, dim] : dimension.axes) {
    const TensorData* tensor = find_tensor(call, name);
    if (tensor == nullptr || dim >= std::ssize(tensor->shape)) continue;
    const std::string_view size_name = nth_name(op_of(call).traits_of(name).sizes, dim);
    if (!size_name.empty()) return Size{std::string(size_name), tensor->shape[dim]};
    if (!unnamed) unnamed = {fmt::format("{}.shape[{}]", name, dim), tensor->shape[dim]};
  }
  return unnamed;
}

std::string offsets_along(const Case& call, const Dimension& dimension) {
  for (const std::string& name : dimension.places) {
    const TensorData* tensor = find_tensor(call, name);
    if (tensor == nullptr || tensor->shape.size() != 1 || tensor->rows || !tensor->has_values ||
        is_float(tensor->dtype) || tensor->count() == 0)
      continue;
    const Integers sums = tensor->integers();
    if (sums.front() == 0 && sums.back() == extent_of(call, dimension) &&
        std::ranges::is_sorted(sums))
      return name;
  }
  return "";
}

bool holds_places(const std::vector<Dimension>& dimensions, std::string_view name) {
  return std::ranges::any_of(dimensions, [&](const Dimension& dimension) {
    return std::ranges::count(dimension.places, name) > 0;
  });
}

std::vector<std::string> data_tensors(const Case& call) {
  const Op& op = op_of(call);
  const std::vector<Dimension> dimensions = op.dimensions(call);
  std::vector<std::string> names;
  for (const auto& [name, value] : call.args) {
    const auto* tensor = std::get_if<TensorData>(&value);
    const Traits traits = op.traits_of(name);
    if (tensor != nullptr && tensor->has_values && element_bytes(tensor->dtype) > 1 &&
        !traits.is_output && !traits.is_read_as_bytes && !holds_places(dimensions, name))
      names.push_back(name);
  }
  return names;
}

std::vector<std::string> tensors_with_odd_layout(const Case& call) {
  std::vector<std::string> names;
  for (const auto& [name, value] : call.args) {
    const auto* tensor = std::get_if<TensorData>(&value);
    if (tensor != nullptr && !tensor->is_straight()) names.push_back(name);
  }
  return names;
}

}  // namespace kvassay::harness
