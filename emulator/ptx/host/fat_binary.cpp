#include "emulator/ptx/host/fat_binary.h"

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "emulator/ptx/language/not_supported.h"
#include "emulator/runtime/state.h"

namespace kvassay::emulator::ptx {
namespace {

struct FatHeader {
  uint32_t magic;
  uint16_t version;
  uint16_t header_bytes;
  uint64_t bytes;  // Of the entries.
};

struct FatWrapper {
  uint32_t magic;
  uint32_t version;
  const FatHeader* header;
};

struct FatEntry {
  uint16_t kind;
  uint16_t version;
  uint32_t header_bytes;
  uint64_t bytes;
  uint32_t compressed_bytes;  // It is 0 if the entry is not compressed.
  uint32_t options_offset;
  uint32_t code_version;
  uint32_t architecture;
};

constexpr uint32_t kFatMagic = 0xBA55ED50;
constexpr uint16_t kPtxEntry = 1;
constexpr uint32_t kHopper = 90;

// The oldest target uses the fewest instructions, but a Hopper takes its own.
const FatEntry* chosen_entry(const void* wrapper) {
  const FatHeader& header = *static_cast<const FatWrapper*>(wrapper)->header;
  if (header.magic != kFatMagic) return nullptr;
  const char* const entries = reinterpret_cast<const char*>(&header) + header.header_bytes;
  const auto rank = [](const FatEntry* entry) {
    return is_hopper() && entry->architecture == kHopper ? 0 : entry->architecture;
  };
  const FatEntry* chosen = nullptr;
  for (uint64_t offset = 0; offset < header.bytes;) {
    const auto* entry = reinterpret_cast<const FatEntry*>(entries + offset);
    if (entry->kind == kPtxEntry && entry->compressed_bytes == 0 &&
        (chosen == nullptr || rank(entry) < rank(chosen)))
      chosen = entry;
    offset += entry->header_bytes + entry->bytes;
  }
  return chosen;
}

}  // namespace

bool needs_hopper(const void* wrapper) {
  const FatEntry* chosen = chosen_entry(wrapper);
  return chosen != nullptr && chosen->architecture >= kHopper;
}

std::string ptx_in_fat_binary(const void* wrapper) {
  const FatEntry* chosen = chosen_entry(wrapper);
  if (chosen == nullptr)
    throw NotSupported(
        "a library that holds no uncompressed PTX; `kvassay build` makes one that does");
  const std::string_view text(reinterpret_cast<const char*>(chosen) + chosen->header_bytes,
                              chosen->bytes);
  return std::string(text.substr(0, text.find('\0')));
}

}  // namespace kvassay::emulator::ptx
