// A spec in the terms that the rest of the harness uses: parameters and dimensions.
#pragma once

#include <deque>
#include <mutex>
#include <string>
#include <vector>

#include "harness/declared/spec.h"
#include "harness/specs/dimension.h"

namespace kvassay::harness {

class SpecStructure {
 public:
  explicit SpecStructure(const Spec& spec);
  SpecStructure(const SpecStructure&) = delete;
  SpecStructure& operator=(const SpecStructure&) = delete;

  const std::vector<Parameter>& parameters() const { return parameters_; }
  const std::vector<Dimension>& dimensions() const;

 private:
  Parameter parameter_of(const TensorSpec& tensor);

  const Spec& spec_;
  std::deque<std::string> texts_;  // Owns the strings that the parameters' string_views point to.
  std::vector<Parameter> parameters_;
  // The dimensions are computed on first use, because only the shrinker needs them, and finding
  // them takes many generated calls.
  mutable std::once_flag has_dimensions_;
  mutable std::vector<Dimension> dimensions_;
};

}  // namespace kvassay::harness
