#include "emulator/ptx/host/fat_binary.h"

#include <lz4.h>
#include <zstd.h>

#include <cstddef>
#include <cstdint>
#include <cstring>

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
  uint32_t name_offset;
  uint32_t name_bytes;
  uint64_t flags;
  uint64_t unused;
  uint64_t uncompressed_bytes;
};

constexpr uint32_t kFatMagic = 0xBA55ED50;
constexpr uint16_t kPtxEntry = 1;
constexpr uint32_t kHopper = 90;
constexpr uint64_t kLz4Flag = 0x2000;  // CUDA 12 compresses with LZ4, and CUDA 13 with Zstandard.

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
    if (entry->kind == kPtxEntry && (chosen == nullptr || rank(entry) < rank(chosen)))
      chosen = entry;
    offset += entry->header_bytes + entry->bytes;
  }
  return chosen;
}

std::string contents_of(const FatEntry& entry) {
  const char* const stored = reinterpret_cast<const char*>(&entry) + entry.header_bytes;
  if (entry.compressed_bytes == 0) return {stored, entry.bytes};
  std::string text(entry.uncompressed_bytes, '\0');
  const size_t bytes =
      (entry.flags & kLz4Flag) != 0
          ? LZ4_decompress_safe(stored, text.data(), static_cast<int>(entry.compressed_bytes),
                                static_cast<int>(text.size()))
          : ZSTD_decompress(text.data(), text.size(), stored, entry.compressed_bytes);
  if (bytes != text.size()) throw NotSupported("PTX that is compressed in an unknown way");
  return text;
}

}  // namespace

bool needs_hopper(const void* wrapper) {
  const FatEntry* chosen = chosen_entry(wrapper);
  return chosen != nullptr && chosen->architecture >= kHopper;
}

std::string ptx_in_fat_binary(const void* wrapper) {
  const FatEntry* chosen = chosen_entry(wrapper);
  if (chosen == nullptr)
    throw NotSupported("a library that holds no PTX; `kvassay build` makes one that does");
  std::string text = contents_of(*chosen);
  text.resize(std::strlen(text.c_str()));  // nvcc pads it with zeros.
  return text;
}

}  // namespace kvassay::emulator::ptx
