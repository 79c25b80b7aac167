#include "harness/declared/spec_structure.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "harness/declared/call_sizes.h"
#include "harness/declared/positions.h"
#include "harness/declared/size_search.h"

namespace kvassay::harness {
namespace {

Parameter parameter_for(const SizeSpec& size) {
  return {.name = size.name,
          .type = *size.argument,
          .traits = {.is_implied = size.is_implied},
          .choices = {size.choices.begin(), size.choices.end()}};
}

// Returns the greatest common divisor of each size's values, over many valid calls.
Sizes steps_of_sizes(const Spec& spec) {
  const SizeSearch search(spec, nullptr);
  Draw draw(0, Scale::kMedium);
  Sizes steps;
  for (int sample = 0; sample < 40; ++sample) {
    for (const auto& [name, value] : search.draw_sizes(draw).value_or(Sizes()))
      steps[name] = std::gcd(steps[name], std::max<int64_t>(value, 0));
  }
  return steps;
}

Dimension dimension_of(const Spec& spec, const SizeSpec& size) {
  Dimension dimension;
  for (const TensorSpec& tensor : spec.tensors) {
    for (int dim = 0; dim < std::ssize(tensor.axes); ++dim) {
      const std::string& axis = tensor.batch.empty() ? tensor.axes[dim] : tensor.batch;
      if (axis == size.name) dimension.axes.push_back({tensor.name, dim});
    }
    if (tensor.into == size.name || (tensor.most && tensor.most->text() == size.name))
      dimension.places.push_back(tensor.name);
  }
  if (size.argument) dimension.places.push_back(size.name);
  return dimension;
}

// The share of the slices along this axis that the call's indices and page tables name.
double named_share(const Spec& spec, const std::string& axis, const Sizes& sizes,
                   const Case& call) {
  std::map<int64_t, double> named;
  bool is_pointed_into = false;
  for (const TensorSpec& tensor : spec.tensors) {
    if (tensor.into != axis || !tensor.batch.empty() || !call.has(tensor.name)) continue;
    is_pointed_into = true;
    const Integers places = call.tensor(tensor.name).integers();
    if (tensor.role == TensorSpec::Role::kIndex) {
      for (const int64_t place : places) named[place] = place != tensor.skip ? 1 : 0;
      continue;
    }
    const auto page = static_cast<double>(sizes.at(tensor.page));
    for (const auto& [cell, slots] : used_cells(tensor, sizes, call))
      named[places[cell]] = std::max(named[places[cell]], static_cast<double>(slots) / page);
  }
  double total = 0;
  for (const auto& [place, share] : named) total += share;
  return is_pointed_into ? total / static_cast<double>(sizes.at(axis)) : 1;
}

}  // namespace

SpecStructure::SpecStructure(const Spec& spec) : spec_(spec) {
  for (const std::string& name : spec.arguments) {
    if (const TensorSpec* tensor = spec.find_tensor(name)) {
      parameters_.push_back(parameter_of(*tensor));
    } else if (const SizeSpec* size = spec.find_size(name); size != nullptr && size->argument) {
      parameters_.push_back(parameter_for(*size));
    } else {
      parameters_.push_back({.name = name, .type = Parameter::Type::kReal});
    }
  }
  for (const SizeSpec& size : spec.sizes) {
    if (size.is_implied) parameters_.push_back(parameter_for(size));
  }
}

const std::vector<Dimension>& SpecStructure::dimensions() const {
  std::call_once(has_dimensions_, [&] {
    Sizes steps = steps_of_sizes(spec_);
    for (const SizeSpec& size : spec_.sizes) {
      Dimension dimension = dimension_of(spec_, size);
      dimension.step = std::max<int64_t>(steps[size.name], 1);
      const bool is_in_an_input = std::ranges::any_of(dimension.axes, [&](const auto& axis) {
        return spec_.find_tensor(axis.tensor)->role != TensorSpec::Role::kOut;
      });
      if (is_in_an_input) dimensions_.push_back(std::move(dimension));
    }
  });
  return dimensions_;
}

Parameter SpecStructure::parameter_of(const TensorSpec& tensor) {
  const std::string_view axes = texts_.emplace_back(fmt::to_string(fmt::join(tensor.axes, ",")));
  return {
      .name = tensor.name,
      .type = Parameter::Type::kTensor,
      .traits = {.is_output = tensor.is_written(),
                 .is_result = tensor.role == TensorSpec::Role::kOut,
                 .has_default = tensor.is_optional,
                 .has_several_dtypes = tensor.dtypes.size() > 1 && tensor.dtype_of == tensor.name,
                 .axes = axes,
                 .sizes = tensor.batch.empty() ? axes : "",
                 .dtype_of = tensor.dtype_of}};
}

int64_t bytes_moved(const Spec& spec, const Case& call) {
  const Sizes sizes = sizes_of_call(spec, call);
  double total = 0;
  for (const TensorSpec& tensor : spec.tensors) {
    const bool is_result = tensor.role == TensorSpec::Role::kOut;
    if (!tensor.is_supplied() && !call.has(tensor.name)) continue;
    auto bytes = static_cast<double>(element_bytes(dtype_in(spec, tensor, call)));
    for (const std::string& axis : tensor.axes) {
      bytes *= static_cast<double>(sizes.at(axis));
      if (!is_result) bytes *= named_share(spec, axis, sizes, call);
    }
    total += bytes;
  }
  return std::llround(total);
}

}  // namespace kvassay::harness
