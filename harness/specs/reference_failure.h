#pragma once

#include <stdexcept>
#include <string>

namespace kvassay::harness {

// Thrown when a user's reference gives no result. That is never the kernel's fault.
class ReferenceFailure : public std::runtime_error {
 public:
  // `cause` continues "the reference ...", as in "raised ValueError: ...", and may have several
  // lines. `has_declined` means that the reference has chosen not to take the call, which is a skip
  // and not a mistake.
  explicit ReferenceFailure(const std::string& cause, bool has_declined = false)
      : std::runtime_error(cause), has_declined_(has_declined) {}

  bool has_declined() const { return has_declined_; }

 private:
  bool has_declined_;
};

}  // namespace kvassay::harness
