#include "harness/memory/image.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace kvassay::harness {
namespace {

// The poison reads as a NaN in every float dtype, and as an out-of-range index in every integer
// dtype.
constexpr auto kPoison = [] {
  std::array<std::byte, 4096> bytes{};
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = std::byte(i % 2 == 0 ? 0xF5 : 0x7F);
  return bytes;
}();

void poison(std::byte* base, Range range) {
  constexpr int64_t kStep = kPoison.size() - 2;
  for (int64_t at = range.begin; at < range.end; at += kStep) {
    std::memcpy(base + at, &kPoison[at % 2], std::min(kStep, range.end - at));
  }
}

}  // namespace

Binding Image::allocate(const Layout& layout) {
  std::vector<std::byte*> bases;
  for (const Layout::Block& block : layout.blocks()) {
    if (bases.size() == memory_.size())
      memory_.push_back(allocate_host(block.bytes, block.is_sparse));
    bases.push_back(memory_[bases.size()].get());
  }
  return {layout, std::move(bases)};
}

Image::Image(const Layout& layout) : binding_(allocate(layout)) {
  for (size_t block = 0; block < memory_.size(); ++block) {
    for (const Range& range : layout.blocks()[block].poisoned) poison(binding_.base(block), range);
  }
  for (const auto& [name, placement] : layout.placements()) {
    if (placement.tensor->has_values) binding_.store(name, placement.tensor->bytes);
  }
}

Image::Image(const Image& other, Memory memory)
    : memory_(std::move(memory)), binding_(allocate(other.layout())) {
  copy_from(other);
}

void Image::copy_from(const Image& other) const {
  layout().for_each_backed([&](size_t block, Range range) {
    std::memcpy(binding_.base(block) + range.begin, other.binding_.base(block) + range.begin,
                range.size());
  });
}

std::optional<Image::Place> Image::first_difference(const Image& other) const {
  for (size_t block = 0; block < memory_.size(); ++block) {
    const std::byte* mine = binding_.base(block);
    const std::byte* theirs = other.binding_.base(block);
    for (const auto& [begin, end] : layout().blocks()[block].backed) {
      if (std::memcmp(mine + begin, theirs + begin, end - begin) == 0) continue;
      return Place{block, std::mismatch(mine + begin, mine + end, theirs + begin).first - mine};
    }
  }
  return std::nullopt;
}

Image::Memory& KeptMemory::for_layout(const Layout& layout) {
  std::vector<std::pair<int64_t, bool>> blocks;
  for (const Layout::Block& block : layout.blocks())
    blocks.emplace_back(block.bytes, block.is_sparse);
  return by_blocks_[blocks];
}

}  // namespace kvassay::harness
