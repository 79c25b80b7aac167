#pragma once

#include <stdexcept>

namespace kvassay::emulator::ptx {

// The machine cannot read or run some PTX. That is no fault of the kernel's, and no pass either.
class NotSupported : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace kvassay::emulator::ptx
