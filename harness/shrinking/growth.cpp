#include "harness/shrinking/growth.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "harness/shrinking/features.h"
#include "harness/specs/op.h"

namespace kvassay::harness {
namespace {

constexpr int64_t kMostBytes = int64_t{4} << 20;  // The largest size of one grown tensor.

// Inserts `count` copies of slice `index` along `dim`, or zeros if the axis is empty. Returns false
// if the tensor cannot be grown.
bool repeat_slice(TensorData& tensor, int dim, int64_t index, int64_t count) {
  if (dim >= std::ssize(tensor.shape) || tensor.strides || tensor.rows || !tensor.storage.empty())
    return false;
  int64_t blocks = 1;
  int64_t slice_bytes = element_bytes(tensor.dtype);
  for (int each = 0; each < std::ssize(tensor.shape); ++each) {
    int64_t& product = each < dim ? blocks : slice_bytes;
    if (each != dim) product = saturating_multiply(product, tensor.shape[each]);
  }
  const int64_t slices = tensor.shape[dim];
  tensor.shape[dim] = saturating_add(slices, count);
  if (saturating_multiply(saturating_multiply(blocks, slice_bytes), tensor.shape[dim]) > kMostBytes)
    return false;
  if (!tensor.has_values || slice_bytes == 0) return true;

  std::vector<std::byte> bytes(blocks * tensor.shape[dim] * slice_bytes);
  index = std::min(index, slices - 1);
  for (int64_t block = 0; block < blocks && slices > 0; ++block) {
    for (int64_t to = 0; to < tensor.shape[dim]; ++to) {
      const int64_t from = to <= index ? to : std::max(to - count, index);
      std::copy_n(tensor.bytes.begin() + (block * slices + from) * slice_bytes, slice_bytes,
                  bytes.begin() + (block * tensor.shape[dim] + to) * slice_bytes);
    }
  }
  tensor.bytes = std::move(bytes);
  return true;
}

bool repeat_slices(Case& call, const Dimension& dimension, int64_t index, int64_t count) {
  return std::ranges::all_of(dimension.axes, [&](const Dimension::Axis& axis) {
    if (!call.has(axis.tensor)) return true;
    auto* list = std::get_if<Integers>(&call.args.at(axis.tensor));
    if (list == nullptr) return repeat_slice(call.tensor(axis.tensor), axis.dim, index, count);
    if (list->empty()) return true;
    const auto place = list->begin() + std::min(index, std::ssize(*list) - 1);
    list->insert(place, count, int64_t{*place});
    return true;
  });
}

// Replaces each index, offset or count along the dimension with `change(position, value)`.
void change_places(Case& call, const Dimension& dimension, const auto& change) {
  for (const std::string& name : dimension.places) {
    if (!call.has(name)) continue;
    Argument& value = call.args.at(name);
    if (auto* place = std::get_if<int64_t>(&value)) *place = change(0, *place);
    if (auto* list = std::get_if<Integers>(&value)) {
      for (int64_t i = 0; i < std::ssize(*list); ++i) (*list)[i] = change(i, (*list)[i]);
    }
    auto* tensor = std::get_if<TensorData>(&value);
    if (tensor == nullptr || is_float(tensor->dtype) || !tensor->has_values) continue;
    for (int64_t i = 0; i < tensor->count(); ++i) tensor->set(i, change(i, tensor->get(i)));
  }
}

// Finds a list of indices that runs along `dimension`, adds `count` slices to what it points into,
// and makes the entries from `first` on point to those. A negative `first` counts from the end.
// Returns nothing if there is no such list.
std::optional<Case> with_new_indices(const Case& call, const Dimension& dimension, int64_t first,
                                     int64_t count) {
  for (const Dimension& target : op_of(call).dimensions(call)) {
    const auto indices = std::ranges::find_if(target.places, [&](const std::string& name) {
      return call.has(name) && !is_running_sums(call, name) &&
             std::ranges::count(dimension.axes, name, &Dimension::Axis::tensor) > 0;
    });
    if (indices == target.places.end()) continue;
    std::optional<Case> larger = grown(call, target, count);
    auto* tensor = larger ? std::get_if<TensorData>(&larger->args.at(*indices)) : nullptr;
    if (tensor == nullptr || tensor->shape.size() != 1 || !tensor->has_values) return std::nullopt;
    if (first < 0) first += tensor->count();
    if (first < 0 || first + count > tensor->count()) return std::nullopt;
    for (int64_t i = 0; i < count; ++i) tensor->set(first + i, extent_of(call, target) + i);
    return larger;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Case> grown(Case call, const Dimension& dimension, int64_t count) {
  const int64_t end = extent_of(call, dimension);
  const bool has_offsets = !offsets_along(call, dimension).empty();
  if (!repeat_slices(call, dimension, kInt64Max, count)) return std::nullopt;
  change_places(call, dimension, [&](int64_t index, int64_t place) {
    const bool is_first_offset = has_offsets && index == 0;
    return place == end && !is_first_offset ? place + count : place;
  });
  return call;
}

std::optional<Case> grown_with_new_indices(const Case& call, const Dimension& dimension,
                                           int64_t count) {
  const std::optional<Case> larger = grown(call, dimension, count);
  return larger ? with_new_indices(*larger, dimension, -count, count) : std::nullopt;
}

std::optional<Case> with_request_split(Case call, const Dimension& dimension, int64_t length) {
  const std::string offsets = offsets_along(call, dimension);
  if (offsets.empty()) return std::nullopt;
  const std::vector<Dimension> dimensions = op_of(call).dimensions(call);
  const auto requests = std::ranges::find_if(dimensions, [&](const Dimension& each) {
    return std::ranges::count(each.axes, offsets, &Dimension::Axis::tensor) > 0;
  });
  const Integers sums = call.tensor(offsets).integers();
  if (requests == dimensions.end() || sums.size() < 2) return std::nullopt;

  int64_t longest = 0;
  for (int64_t i = 1; i + 1 < std::ssize(sums); ++i) {
    if (sums[i + 1] - sums[i] > sums[longest + 1] - sums[longest]) longest = i;
  }
  if (!repeat_slices(call, *requests, longest, 1)) return std::nullopt;
  change_places(call, dimension, [&](int64_t index, int64_t place) {
    return index == longest + 1 ? place + length : place;
  });
  // Give one of the two parts a new row. If both pointed to the same row, the op might leave that
  // row's result unspecified.
  const bool is_first_shorter = 2 * length < sums[longest + 1] - sums[longest];
  return with_new_indices(call, *requests, longest + (is_first_shorter ? 0 : 1), 1).value_or(call);
}

std::optional<Twins> twins_for_place(Case call, const Dimension& dimension,
                                     const SpecialPlace& place) {
  using Kind = SpecialPlace::Kind;
  // One slice becomes three, of which the middle one is neither the first nor the last.
  const int64_t tripled = place.kind == Kind::kZero ? 0 : extent_of(call, dimension) - 1;
  if (!repeat_slices(call, dimension, tripled, 2)) return std::nullopt;
  const int64_t first_to_move = place.kind == Kind::kLast ? tripled : tripled + 1;
  change_places(call, dimension, [&](int64_t /*index*/, int64_t value) {
    return value >= first_to_move ? saturating_add(value, 2) : value;
  });
  Twins twins{call, call};
  const int64_t special = place.kind == Kind::kZero ? 0 : tripled + 2;
  change_places(twins.without, {.places = {place.argument}}, [&](int64_t /*index*/, int64_t value) {
    const bool is_special = place.kind == Kind::kNegative ? value < 0 : value == special;
    return is_special ? tripled + 1 : value;
  });
  return twins;
}

std::optional<Twins> twins_for_empty_requests(const Case& call, const Dimension& dimension) {
  const std::string offsets = offsets_along(call, dimension);
  if (offsets.empty()) return std::nullopt;
  const Integers sums = call.tensor(offsets).integers();
  Integers filled = sums;
  for (size_t i = 1; i < sums.size(); ++i)
    filled[i] = filled[i - 1] + std::max<int64_t>(sums[i] - sums[i - 1], 1);
  if (sums.back() == 0 || filled == sums) return std::nullopt;
  const std::optional<Case> longer = grown(call, dimension, filled.back() - sums.back());
  if (!longer) return std::nullopt;
  Twins twins{*longer, *longer};
  for (int64_t i = 0; i < std::ssize(filled); ++i) twins.without.tensor(offsets).set(i, filled[i]);
  return twins;
}

}  // namespace kvassay::harness
