#pragma once

#include <optional>

#include "harness/backends/backend.h"
#include "harness/judging/obligations.h"

namespace kvassay::harness {

// Runs one call on the reference and on a backend, and keeps the memory that each has left.
class Trial {
 public:
  // `support` is null unless the backend is a plug-in. The backend runs in `memory` if that is not
  // empty. Throws Unsupported if the plug-in does not promise to take the call.
  Trial(const Op& op, const Layout& layout, Backend& backend, const Support* support,
        Image::Memory memory);

  // The first difference between the backend and the reference that the obligations do not allow.
  std::optional<Fault> check_against_oracle() const;
  // Judges the image `judged` as if the backend had produced it. This writes to `wanted`, which is
  // `expected` or a copy of it.
  std::optional<Fault> compare(const Image& wanted, const Image& judged) const;

  const Op& op;
  const Layout& layout;
  const Support* const support;
  const Image before;
  const Image expected;  // After the reference.
  const Image actual;    // After the backend.
  Result oracle;  // The reference's result. Its estimates are widened as far as `actual` needs.
  const Obligations owed;
  const Result result;  // The backend's result.

 private:
  // The constructor calls these while it initializes the members, so each may use only the members
  // that are declared before the one that it computes.
  Result run_oracle() const;
  Result run_backend(Backend& backend) const;
  void widen_estimates();
};

}  // namespace kvassay::harness
