#include "harness/declared/lone_values.h"

#include <algorithm>
#include <cmath>

#include "harness/declared/call_sizes.h"
#include "harness/declared/size_search.h"
#include "harness/declared/spread.h"

namespace kvassay::harness {
namespace {

constexpr int kSamplesOfRepeats = 8;

// Whether only tensors of data have the axis, and an input and a result are among them.
bool can_repeat_along(const Spec& spec, const SizeSpec& size) {
  bool is_read = false;
  bool is_written = false;
  for (const TensorSpec& tensor : spec.tensors) {
    if (tensor.into == size.name || tensor.page == size.name) return false;
    if (!tensor.dim_of(size.name)) continue;
    if (!tensor.holds_data()) return false;
    is_read |= tensor.role != TensorSpec::Role::kOut;
    is_written |= tensor.is_written();
  }
  return is_read && is_written && !size.argument &&
         std::ranges::none_of(spec.sizes,
                              [&](const SizeSpec& other) {
                                return other.formula && spec.depends_on(other.name, size.name);
                              }) &&
         !size.formula;
}

// Raises each size that is 1, and along which values can be repeated, to the next value that the op
// allows.
Sizes with_room_for_repeats(const Spec& spec, Sizes sizes) {
  const SizeSearch search(spec, nullptr);
  for (const SizeSpec& size : spec.sizes) {
    if (sizes.at(size.name) != 1 || !can_repeat_along(spec, size)) continue;
    Sizes larger = sizes;
    larger[size.name] = search.allowed(size.name).at_or_above(2);
    if (search.is_valid(larger) && search.cost(larger) <= kMostValuesInACall) sizes = larger;
  }
  return sizes;
}

// Maps a flat index in the shape `from` to the matching one in the shape `to`. An axis of length 1
// is broadcast.
int64_t matching_index(int64_t index, const Integers& from, const Integers& to) {
  int64_t matching = 0;
  int64_t stride = 1;
  for (size_t dim = from.size(); dim-- > 0; index /= from[dim], stride *= to[dim])
    matching += stride * (index % from[dim] % to[dim]);
  return matching;
}

Case broadcast(const Spec& spec, Case call, const Sizes& sizes) {
  for (const TensorSpec& tensor : spec.tensors) {
    if (!call.has(tensor.name)) continue;
    TensorData& values = call.tensor(tensor.name);
    TensorData wide = TensorData::filled(values.dtype, shape_of(tensor, sizes));
    for (int64_t i = 0, count = values.has_values ? wide.count() : 0; i < count; ++i) {
      std::copy_n(values.at(matching_index(i, wide.shape, values.shape)), element_bytes(wide.dtype),
                  wide.at(i));
    }
    values = std::move(wide);
  }
  return call;
}

}  // namespace

ByName<std::vector<double>> errors_hidden_by_lone_values(const ReferenceRuns& runs) {
  const Spec& spec = runs.spec();
  const Sizes sizes = sizes_of_call(spec, runs.call());
  const Sizes larger = with_room_for_repeats(spec, sizes);
  if (larger == sizes) return {};
  const ReferenceRuns repeats(spec, runs.reference(), broadcast(spec, runs.call(), larger));
  const Case exact = repeats.run(repeats.plain_inputs());
  ByName<std::vector<double>> errors;
  for (int seed = 0; seed < kSamplesOfRepeats; ++seed) {
    const Case nudged = repeats.run(repeats.inputs(Nudge::kFineByPlace, seed));
    for (const TensorSpec& tensor : spec.tensors) {
      if (!tensor.is_written() || !exact.has(tensor.name)) continue;
      const TensorData& own = runs.plain_inputs().tensor(tensor.name);
      const TensorData& wide = exact.tensor(tensor.name);
      if (!is_float(own.dtype)) continue;
      std::vector<double>& farthest = errors.try_emplace(tensor.name, own.count()).first->second;
      for (int64_t i = 0; i < std::ssize(farthest); ++i) {
        const int64_t place = matching_index(i, own.shape, wide.shape);
        const double moved =
            std::abs(value_at(nudged.tensor(tensor.name), place) - value_at(wide, place));
        if (std::isfinite(moved)) farthest[i] = std::max(farthest[i], moved);
      }
    }
  }
  return errors;
}

}  // namespace kvassay::harness
