// Turns a kernel's syntax into instructions, with each call replaced by the function's body.
#pragma once

#include <string_view>

#include "emulator/ptx/decoding/symbols.h"

namespace kvassay::emulator::ptx {

// Throws NotSupported. An operation that is not supported throws that only when it is executed.
Kernel decode_kernel(const Syntax& syntax, std::string_view name, const GlobalAddresses& globals);

}  // namespace kvassay::emulator::ptx
