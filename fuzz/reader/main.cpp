// A libFuzzer target for the case-file reader. Any bytes must be refused with a FileError, or give
// a case that can be shown and that survives being written.
#include <cstdlib>

#include "harness/files/case_file.h"
#include "ops/built_in.h"
#include "support/file_error.h"

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  kvassay::ops::register_built_in_ops();
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace kvassay::harness;
  constexpr int64_t kMaxMemory = 1 << 19;
  Case call;
  try {
    call = read_case({reinterpret_cast<const char*>(data), size}, kMaxMemory);
  } catch (const kvassay::support::FileError&) {
    return 0;
  }
  const std::string text = write_case(call);
  if (show_case(call).empty() || write_case(read_case(text, kMaxMemory)) != text) std::abort();
  return 0;
}
