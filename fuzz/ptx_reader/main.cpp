// A libFuzzer target for reading and decoding PTX. Any text may be refused, and none may crash it.
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "emulator/ptx/decoder.h"
#include "emulator/ptx/language/not_supported.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace ptx = kvassay::emulator::ptx;
  try {
    const ptx::Syntax syntax = ptx::Syntax::parse({reinterpret_cast<const char*>(data), size});
    for (const auto& [name, function] : syntax.functions) {
      if (!function.is_kernel) continue;
      const ptx::Kernel kernel = ptx::decode_kernel(syntax, name, {});
      for (uint32_t pc = 0; pc < kernel.code.size(); ++pc) kernel.source_line(pc);
    }
  } catch (const ptx::NotSupported&) {
    return 0;
  }
  return 0;
}
