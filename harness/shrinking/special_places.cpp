#include "harness/shrinking/special_places.h"
#include "harness/specs/op.h"

#include <fmt/format.h>

#include <algorithm>

#include "harness/shrinking/features.h"

namespace kvassay::harness {
namespace {

Integers places_in(const Argument& value) {
  if (const auto* place = std::get_if<int64_t>(&value)) return {*place};
  if (const auto* list = std::get_if<Integers>(&value)) return *list;
  const auto* tensor = std::get_if<TensorData>(&value);
  if (tensor == nullptr || is_float(tensor->dtype) || !tensor->has_values) return {};
  return tensor->integers();
}

}  // namespace

std::string SpecialPlace::feature() const {
  if (kind == Kind::kNegative) return feature::negative(argument);
  return fmt::format("{} in {}", kind == Kind::kZero ? "a 0" : "the last index", argument);
}

bool is_running_sums(const Case& call, const std::string& name) {
  return std::ranges::any_of(op_of(call).dimensions(call), [&](const Dimension& requests) {
    const auto own = std::ranges::find(requests.axes, name, &Dimension::Axis::tensor);
    return own != requests.axes.end() &&
           std::ranges::any_of(requests.axes, [&](const Dimension::Axis& other) {
             return call.has(other.tensor) &&
                    extent_of(call, {.axes = {other}}) + 1 == extent_of(call, {.axes = {*own}});
           });
  });
}

std::vector<SpecialPlace> special_places(const Case& call, const Dimension& dimension) {
  using Kind = SpecialPlace::Kind;
  const int64_t last = extent_of(call, dimension) - 1;
  std::vector<SpecialPlace> found;
  for (const std::string& name : dimension.places) {
    if (!call.has(name) || last < 0 || is_running_sums(call, name)) continue;
    const Integers places = places_in(call.args.at(name));
    if (std::ranges::count(places, 0) > 0) found.push_back({name, Kind::kZero});
    if (std::ranges::count(places, last) > 0) found.push_back({name, Kind::kLast});
    if (!places.empty() && std::ranges::min(places) < 0) found.push_back({name, Kind::kNegative});
  }
  return found;
}

}  // namespace kvassay::harness
