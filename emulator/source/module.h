// The program or library whose kernels run.
#pragma once

#include <cstddef>
#include <functional>

namespace kvassay::emulator {

struct Span {
  bool holds(const void* address) const {
    return !std::less<const void*>()(address, begin) && std::less<const void*>()(address, end);
  }

  std::byte* begin;
  std::byte* end;
};

struct Module {
  Span image;   // Its code and static data.
  Span shared;  // Its __shared__ variables.
};

extern const Module program;
extern Module kernels;

// From now on the kernels are those of this library from dlopen(), and not the program's own. It
// must have been linked with shared_memory.ld.
void use_kernels_of(void* library);

}  // namespace kvassay::emulator
