#include "harness/declared/spec_structure.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "harness/declared/call_sizes.h"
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

}  // namespace kvassay::harness
