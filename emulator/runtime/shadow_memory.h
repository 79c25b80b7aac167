// The latest accesses to each 4-byte word that a launch has touched.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "emulator/runtime/emulator.h"

namespace kvassay::emulator {

class ShadowMemory {
 public:
  struct Cell {
    Access write;
    Access atomic;
    std::array<Access, 2> reads;
  };

  Cell& cell(uintptr_t address) {
    const uintptr_t number = address / kPageBytes;
    Recent& recent = recent_[number % recent_.size()];
    if (recent.number != number) recent = {number, find_page(number)};
    return (*recent.page)[address % kPageBytes / 4];
  }

  // Pages are handed out again as they are, unless erased: what they hold is older than any launch.
  void reset(bool erase) {
    constexpr size_t kKeptPages = 4096;
    pages_.clear();
    recent_ = {};
    pool_.resize(erase ? 0 : std::min(pool_.size(), kKeptPages));
  }

 private:
  static constexpr uintptr_t kPageBytes = 1024;
  using Page = std::array<Cell, kPageBytes / 4>;

  struct Recent {
    uintptr_t number = ~uintptr_t{0};
    Page* page = nullptr;
  };

  [[gnu::noinline]] Page* find_page(uintptr_t number) {
    const size_t index = pages_.try_emplace(number, pages_.size()).first->second;
    if (index == pool_.size()) pool_.push_back(std::make_unique<Page>());
    return pool_[index].get();
  }

  std::array<Recent, 256> recent_;
  std::unordered_map<uintptr_t, size_t> pages_;
  std::vector<std::unique_ptr<Page>> pool_;
};

}  // namespace kvassay::emulator
