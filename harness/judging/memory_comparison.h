// Compares the memory that the reference left with the memory that a backend left. Whatever the
// contract leaves open is first accepted, by copying it; all other bytes must then be equal.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "harness/judging/verdict.h"
#include "harness/memory/image.h"
#include "reference/outcome.h"

namespace kvassay::harness {

class MemoryComparison {
 public:
  // Changes `expected`.
  MemoryComparison(const Image& before, const Image& expected, const Image& actual)
      : before_(before), expected_(expected), actual_(actual) {}

  const Binding& before() const { return before_.binding(); }
  const Binding& expected() const { return expected_.binding(); }
  const Binding& actual() const { return actual_.binding(); }

  bool is_equal() const { return !expected_.first_difference(actual_); }
  void accept(std::string_view tensor);
  void accept_outputs();  // All but `status`.
  void require_equal(std::string_view tensor);
  void require_allowed(std::string_view tensor, std::span<const reference::Estimate> estimates);
  // For a result with estimates for only some of its elements.
  void require_allowed_in_part(const std::string& tensor, const reference::Outcome& outcome);
  void fail(std::string what, std::string details);  // The first failure stands.

  std::optional<Fault> finish();

 private:
  const Image& before_;
  const Image& expected_;
  const Image& actual_;
  std::optional<Fault> fault_;
};

// Nothing if the two agree in dtype, shape and, where `expected` has them, values. With `before`,
// the fault says which of the wrong values were not written.
std::optional<Fault> compare_tensors(std::string_view name, const Traits& traits,
                                     const TensorData& expected, const TensorData& actual,
                                     const TensorData* before = nullptr);

// Nothing if each value is one that its estimate allows.
std::optional<Fault> compare_floats(std::string_view name, const Traits& traits,
                                    std::span<const reference::Estimate> estimates,
                                    const TensorData& actual, const TensorData* before = nullptr);

}  // namespace kvassay::harness
