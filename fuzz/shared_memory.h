#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <system_error>

namespace kvassay::fuzz {

// Maps the object that a file holds, which starts as zeros. Throws std::system_error.
template <class Object>
std::shared_ptr<Object> map_shared(int file) {
  void* memory = ftruncate(file, sizeof(Object)) == 0
                     ? mmap(nullptr, sizeof(Object), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                     : MAP_FAILED;
  if (memory == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
  return {static_cast<Object*>(memory), [](Object* object) { munmap(object, sizeof(Object)); }};
}

}  // namespace kvassay::fuzz
