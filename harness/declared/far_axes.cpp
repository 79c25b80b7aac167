#include "harness/declared/far_axes.h"

#include <algorithm>
#include <optional>

#include "core/arithmetic.h"
#include "harness/declared/call_sizes.h"

namespace kvassay::harness {
namespace {

using Role = TensorSpec::Role;

Sizes with_lead(const Spec& spec, Sizes sizes, const std::string& axis, int64_t lead) {
  sizes[axis] += lead;
  apply_formulas(spec, sizes);
  return sizes;
}

// A far lead is all zeros. So zero must be a valid value of the tensor, and must not be an index
// that the kernel follows.
bool can_hold_zeros(const TensorSpec& tensor) {
  if (!tensor.holds_data()) return false;
  return !tensor.values || is_float(tensor.dtypes.front()) ||
         (tensor.values->first <= 0 && tensor.values->second >= 0);
}

std::optional<Dimension> far_dimension_of(const Spec& spec, const SizeSpec& size) {
  constexpr int64_t kTrialLead = 1000;
  Sizes sizes;
  for (const SizeSpec& each : spec.sizes) sizes[each.name] = 2;
  apply_formulas(spec, sizes);
  const Sizes longer = with_lead(spec, sizes, size.name, kTrialLead);
  const auto growth_of = [&](const std::string& axis) { return longer.at(axis) - sizes.at(axis); };

  Dimension dimension;
  bool is_in_every_result = true;
  for (const TensorSpec& tensor : spec.tensors) {
    bool has_axis = false;
    for (int dim = 0; dim < std::ssize(tensor.axes); ++dim) {
      const int64_t growth = growth_of(tensor.axes[dim]);
      if (growth == 0) continue;
      if (growth != kTrialLead || has_axis || !can_hold_zeros(tensor)) return std::nullopt;
      has_axis = true;
      dimension.axes.push_back({tensor.name, dim});
    }
    is_in_every_result &= has_axis || !tensor.is_written();
    if (tensor.most && tensor.most->value(longer) != tensor.most->value(sizes)) return std::nullopt;
    if (tensor.into.empty() || growth_of(tensor.into) == 0) continue;
    if (tensor.role == Role::kOffsets || tensor.into != size.name || tensor.skip.value_or(-1) >= 0)
      return std::nullopt;
    dimension.places.push_back(tensor.name);
  }
  const bool is_told_apart = std::ranges::any_of(
      spec.sizes, [&](const SizeSpec& each) { return each.argument && growth_of(each.name) != 0; });
  const bool writes_whole_pool = std::ranges::any_of(dimension.axes, [&](const auto& axis) {
    return spec.find_tensor(axis.tensor)->role == Role::kOut;
  });
  const bool is_usable = dimension.places.empty() ? is_in_every_result : !writes_whole_pool;
  if (is_told_apart || dimension.axes.empty() || !is_usable) return std::nullopt;
  return dimension;
}

}  // namespace

std::vector<FarAxis> far_axes_of(const Spec& spec) {
  std::vector<FarAxis> axes;
  for (const SizeSpec& size : spec.sizes) {
    if (size.formula || !size.allowed.list.empty()) continue;
    std::optional<Dimension> dimension = far_dimension_of(spec, size);
    // Without indices, only the first axis of a result counts as a batch. Most ops reduce along
    // their last axis.
    const auto is_first = [](const Dimension::Axis& axis) { return axis.dim == 0; };
    const auto has_rows = [&](const Dimension::Axis& axis) {
      return is_first(axis) && spec.find_tensor(axis.tensor)->is_written();
    };
    if (dimension && (!dimension->places.empty() || std::ranges::any_of(dimension->axes, has_rows)))
      axes.push_back({size.name, *std::move(dimension)});
  }
  return axes;
}

int64_t draw_far_lead(const Spec& spec, const SizeSearch& search, const FarAxis& axis,
                      const Case& call, const FarRoom& room, Draw& draw) {
  // Where the address space is real memory, this much of it on the host would take seconds to pin.
  constexpr int64_t kLeastSpaceForHostPools = int64_t{64} << 30;
  constexpr int64_t kLongestBatch = 1 << 21;
  const bool is_pool = !axis.dimension.places.empty();
  if (!is_pool && !room.takes_long_batches) return 0;
  const Sizes sizes = sizes_of_call(spec, call);
  Integers slice_elements;
  int64_t slice_bytes = 0;
  for (const auto& [name, dim] : axis.dimension.axes) {
    const TensorSpec& tensor = *spec.find_tensor(name);
    if (!call.has(name) && !tensor.is_supplied()) continue;
    if (call.has(name) && call.tensor(name).on_host && room.address_space < kLeastSpaceForHostPools)
      return 0;
    TensorData slice = TensorData::without_values(
        call.has(name) ? call.tensor(name).dtype : dtype_in(spec, tensor, call),
        call.has(name) ? call.tensor(name).shape : shape_of(tensor, sizes));
    if (slice.count() == 0) return 0;
    slice.shape[dim] = 1;
    slice_elements.push_back(slice.count());
    slice_bytes += slice.count() * element_bytes(slice.dtype);
  }
  if (slice_elements.empty()) return 0;

  Number most = !is_pool ? kLongestBatch : room.takes_huge_extents ? 0x1p40L : kInt32Max;
  for (const std::string& name : axis.dimension.places) {
    if (call.has(name)) most = std::min(most, finite_range(call.tensor(name).dtype).second);
  }
  // With this, the index itself can pass 32 bits.
  if (is_pool && room.takes_huge_extents) slice_elements.push_back(1);
  const Allowed& allowed = search.allowed(axis.name);
  const int64_t own = sizes.at(axis.name);
  Integers leads;
  for (const int64_t reach : {int64_t{1} << 31, int64_t{1} << 32}) {
    for (const int64_t elements : slice_elements) {
      const int64_t wanted = (reach + elements - 1) / elements;
      const int64_t lead = allowed.at_or_above(own + wanted) - own;
      if (lead >= wanted && lead + own <= most &&
          saturating_multiply(lead + own, slice_bytes) <= room.address_space &&
          search.is_valid(with_lead(spec, sizes, axis.name, lead)))
        leads.push_back(lead);
    }
  }
  // Favour the longest lead, since it gives far offsets to the most tensors.
  if (leads.empty()) return 0;
  return draw.one_in(2) ? std::ranges::max(leads) : leads[draw.below(std::ssize(leads))];
}

}  // namespace kvassay::harness
