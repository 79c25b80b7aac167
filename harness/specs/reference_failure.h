#pragma once

#include <stdexcept>
#include <string>

namespace kvassay::harness {

// A user's reference has given no result. That is never a fault of the kernel's.
class ReferenceFailure : public std::runtime_error {
 public:
  // `cause` goes on from "the reference", as in "raised ValueError: ...", and may have several
  // lines. If the reference has only `declined` the call, that is a skip and no mistake.
  explicit ReferenceFailure(const std::string& cause, bool has_declined = false)
      : std::runtime_error(cause), has_declined_(has_declined) {}

  bool has_declined() const { return has_declined_; }

 private:
  bool has_declined_;
};

}  // namespace kvassay::harness
