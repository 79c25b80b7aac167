// Compares the memory after the reference's run with the memory after a backend's run. Where the op
// allows several results, the backend's bytes are first *accepted*, which copies them into the
// reference's image. The two images must then be equal in every byte.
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
  // The comparison writes to `expected`.
  MemoryComparison(const Image& before, const Image& expected, const Image& actual)
      : before_(before), expected_(expected), actual_(actual) {}

  const Binding& before() const { return before_.binding(); }
  const Binding& expected() const { return expected_.binding(); }
  const Binding& actual() const { return actual_.binding(); }

  bool is_equal() const { return !expected_.first_difference(actual_); }
  void accept(std::string_view tensor);
  void accept_outputs();  // Accepts every output except `status`.
  void require_equal(std::string_view tensor);
  void require_allowed(std::string_view tensor, std::span<const reference::Estimate> estimates);
  // Like require_allowed(), for a result of which only some elements have estimates.
  void require_allowed_in_part(const std::string& tensor, const reference::Outcome& outcome);
  void fail(std::string what, std::string details);  // Only the first failure is kept.

  std::optional<Fault> finish();

 private:
  const Image& before_;
  const Image& expected_;
  const Image& actual_;
  std::optional<Fault> fault_;
};

// Returns a fault unless the tensors agree in dtype and shape, and in values if `expected` has any.
// If `before` is given, the fault also says which of the wrong values were never written.
std::optional<Fault> compare_tensors(std::string_view name, const Traits& traits,
                                     const TensorData& expected, const TensorData& actual,
                                     const TensorData* before = nullptr);

// Returns a fault unless every value of `actual` is allowed by its estimate.
std::optional<Fault> compare_floats(std::string_view name, const Traits& traits,
                                    std::span<const reference::Estimate> estimates,
                                    const TensorData& actual, const TensorData* before = nullptr);

}  // namespace kvassay::harness
