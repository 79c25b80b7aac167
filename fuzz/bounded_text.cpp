#include "fuzz/bounded_text.h"

#include <fmt/format.h>

namespace kvassay::fuzz {
namespace {

// Moves a cut back to the start of the UTF-8 character that it would split.
size_t character_start(std::string_view text, size_t cut) {
  constexpr int kMostContinuationBytes = 3;
  for (int moved = 0; moved < kMostContinuationBytes && (text[cut] & 0xC0) == 0x80; ++moved) --cut;
  return cut;
}

}  // namespace

std::string bounded_title(std::string_view text) {
  constexpr size_t kMostBytes = 400;
  constexpr std::string_view kEllipsis = " [...]";
  if (text.size() <= kMostBytes) return std::string(text);
  return fmt::format("{}{}", text.substr(0, character_start(text, kMostBytes - kEllipsis.size())),
                     kEllipsis);
}

std::string bounded_text(std::string_view text) {
  constexpr size_t kMostBytes = 8 << 10;
  // The result is under the limit, so a second cut cannot replace the count with a wrong one.
  constexpr size_t kEndBytes = 4000;
  if (text.size() <= kMostBytes) return std::string(text);
  const size_t head = character_start(text, kEndBytes);
  const size_t tail = character_start(text, text.size() - kEndBytes);
  return fmt::format("{}\n[{} bytes are left out here]\n{}", text.substr(0, head), tail - head,
                     text.substr(tail));
}

harness::Fault bounded(harness::Fault fault) {
  fault.what = bounded_title(fault.what);
  fault.details = bounded_text(fault.details);
  return fault;
}

}  // namespace kvassay::fuzz
