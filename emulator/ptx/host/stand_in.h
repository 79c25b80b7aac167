// A library that nvcc has built calls the CUDA runtime by name. A program that exports these names
// gets those calls in place of the real runtime, which must be a shared library for that.
#pragma once

#include <string>
#include <vector>

// Exports `function` under the name of one of the runtime's.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define KVASSAY_STAND_IN(name, function)                                                  \
  extern "C" void* kvassay_find_##name() { return reinterpret_cast<void*>(&(function)); } \
  [[gnu::ifunc("kvassay_find_" #name),                                                    \
    gnu::visibility("default")]] void stand_in_for_##name() __asm__(#name)
#define KVASSAY_AS_EMULATED(name) KVASSAY_STAND_IN(name, name)
// NOLINTEND(bugprone-macro-parentheses)

namespace kvassay::emulator::ptx {

bool has_registered_kernels();
// The functions that the program or library which holds this address would call in the real
// runtime, in the driver or in another of NVIDIA's libraries.
std::vector<std::string> functions_without_stand_in(const void* address);

}  // namespace kvassay::emulator::ptx
