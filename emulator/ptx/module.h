// A loaded file of PTX, with its variables in the device's memory.
#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "emulator/ptx/decoding/symbols.h"

namespace kvassay::emulator::ptx {

// It lives as long as the process, as its kernels do. Its functions throw NotSupported.
class Module {
 public:
  static Module& load(std::string text, bool is_from_triton);

  Module(std::string text, bool is_from_triton);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  const Kernel& kernel(std::string_view name);
  std::span<std::byte> variable(std::string_view name) const;

 private:
  void initialise(const Variable& variable);

  std::string text_;
  bool is_from_triton_;
  Syntax syntax_;
  GlobalAddresses globals_;
  std::map<std::string, const Kernel*, std::less<>> kernels_;
};

}  // namespace kvassay::emulator::ptx
