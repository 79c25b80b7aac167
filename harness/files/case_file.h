// Case files, as docs/case-format.md describes them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "harness/cases/case.h"
#include "support/file_error.h"

namespace kvassay::harness {

inline constexpr std::string_view kCaseFormat = "kvassay-case/1";
inline constexpr int64_t kDefaultMaxMemory = int64_t{8} << 30;
inline constexpr int64_t kMaxSparseBytes = int64_t{4} << 40;  // Of address space.

// Thrown for a sound case of a built-in op, when the plug-in declares its own op of the same name.
class CaseOfDisplacedOp : public support::FileError {
 public:
  using FileError::FileError;
};

// Throws FileError.
Case read_case(std::string_view bytes, int64_t max_memory = kDefaultMaxMemory);

// Text that read_case() turns into an equal case.
std::string write_case(const Case& source);

// Formats the case for a reader, with long tensors cut short.
std::string show_case(const Case& source);

// One call's dtypes, shapes and scalars on one line, as in "x float16 [0, 3], eps=1e-05".
std::string outline_text(const Case& call);

}  // namespace kvassay::harness
