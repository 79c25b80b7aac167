#include "harness/declared/call_generator.h"

#include <algorithm>
#include <cmath>

#include "harness/declared/call_sizes.h"
#include "harness/declared/data_values.h"
#include "harness/declared/junk.h"
#include "harness/declared/positions.h"
#include "harness/generation/tensors.h"
#include "harness/specs/dimension.h"

namespace kvassay::harness {
namespace {

double draw_real(RealSpec real, Draw& draw) {
  if (const Bounds* bounds = draw.bounds();
      bounds != nullptr && bounds->reals.contains(real.name)) {
    const auto [low, high] = bounds->reals.at(real.name);
    std::erase_if(real.listed, [&](double value) { return value < low || value > high; });
    real.low = std::max(real.low, low);
    real.high = std::min(real.high, high);
  }
  const int64_t style = draw.below(8);
  const double fraction = static_cast<double>(draw.bits() >> 11) * 0x1p-53;
  if (!real.listed.empty()) return real.listed[draw.below(std::ssize(real.listed))];
  if (style < 2) return style == 0 ? real.low : real.high;
  double value = std::lerp(real.low, real.high, fraction);
  // A kernel may have a special path for 0 or 1.
  if (style == 2) value = fraction < 0.5 ? 0 : 1;
  if (style > 4 && real.low > 0) value = real.low * std::pow(real.high / real.low, fraction);
  return std::min(std::max(value, real.low), real.high);
}

void add_junk(const Spec& spec, const Sizes& sizes, Case& call, Draw& draw) {
  for (const auto& [name, is_unused] : unused_elements(spec, sizes, call)) {
    TensorData& tensor = call.tensor(name);
    if (!is_float(tensor.dtype)) continue;
    // Shrinking may bring junk into use, so even the huge values must be ones that a kernel
    // supports.
    const Number huge = std::min<Number>(finite_range(tensor.dtype).second, 60000);
    fill_unused(tensor, is_unused, draw.pick<Number>({NAN, NAN, INFINITY, huge, -huge}));
  }
}

}  // namespace

bool has_valid_sizes(const Spec& spec, const Sizes& sizes) {
  const auto is_allowed = [&](const SizeSpec& size) {
    return sizes.contains(size.name) && size.allowed.contains(sizes.at(size.name));
  };
  return std::ranges::all_of(spec.sizes, is_allowed) &&
         std::ranges::all_of(spec.constraints, [&](auto& each) { return each.holds.holds(sizes); });
}

void set_size_arguments(const Spec& spec, const Sizes& sizes, Case& call) {
  for (const SizeSpec& size : spec.sizes) {
    if (!size.argument) continue;
    const int64_t value = sizes.at(size.name);
    call.set(size.name, size.argument == Parameter::Type::kFlag ? Argument(value != 0) : value);
  }
}

Case draw_call(const Spec& spec, const Sizes& sizes, Draw& draw) {
  using Role = TensorSpec::Role;
  Case call{.op = spec.name};
  set_size_arguments(spec, sizes, call);
  for (const RealSpec& real : spec.reals) call.set(real.name, draw_real(real, draw));
  ByName<DType> dtypes;
  for (const TensorSpec& tensor : spec.tensors) {
    if (tensor.dtype_of == tensor.name) dtypes[tensor.name] = draw.dtype(tensor.dtypes);
  }

  for (const bool is_time_for_tables : {false, true}) {
    for (const TensorSpec& tensor : spec.tensors) {
      if ((tensor.role == Role::kPageTable) != is_time_for_tables) continue;
      if (tensor.is_optional && draw.one_in(2)) continue;
      const DType dtype = dtypes.at(tensor.dtype_of);
      if (!tensor.holds_data()) {
        call.set(tensor.name, draw_positions(spec, tensor, dtype, sizes, call, draw));
      } else if (tensor.role != Role::kOut) {
        call.set(tensor.name, draw_data(tensor, dtype, shape_of(tensor, sizes), draw));
      } else if (tensor.is_optional ||
                 (tensor.dtype_of == tensor.name && tensor.dtypes.size() > 1)) {
        // The harness cannot supply this output, since only the call can say whether it is wanted
        // and in which dtype.
        call.set(tensor.name, unwritten(dtype, shape_of(tensor, sizes)));
      }
    }
  }
  if (has_valid_sizes(spec, sizes)) add_junk(spec, sizes, call, draw);
  return call;
}

std::optional<Case> cut_to(const Spec& spec, Case call, const Sizes& sizes) {
  set_size_arguments(spec, sizes, call);
  for (const TensorSpec& tensor : spec.tensors) {
    if (!call.has(tensor.name)) continue;
    const Integers old_shape = call.tensor(tensor.name).shape;
    const Integers shape = shape_of(tensor, sizes);
    if (old_shape.size() != shape.size()) return std::nullopt;
    for (int dim = 0; dim < std::ssize(shape); ++dim) {
      if (shape[dim] > old_shape[dim]) return std::nullopt;
      if (shape[dim] == old_shape[dim]) continue;
      call = without(std::move(call), {.axes = {{tensor.name, dim}}}, {shape[dim], old_shape[dim]});
    }
    if (!tensor.holds_data() && !is_float(call.tensor(tensor.name).dtype))
      fit_positions(spec, tensor, sizes, call);
  }
  return call;
}

bool holds_bad_data(const Spec& spec, const Sizes& sizes, const Case& call, bool reads_floats) {
  if (!has_valid_sizes(spec, sizes)) return true;
  return std::ranges::any_of(spec.tensors, [&](const TensorSpec& tensor) {
    if (!call.has(tensor.name)) return false;
    if (!tensor.holds_data()) return !has_valid_positions(tensor, sizes, call, spec);
    const TensorData& data = call.tensor(tensor.name);
    return (reads_floats || !is_float(data.dtype)) && !keeps_to_values(tensor, data);
  });
}

}  // namespace kvassay::harness
