// The latest accesses to each 4-byte word that a launch has touched. Fast kernels move 16 bytes at
// a time, so the four words of an aligned quad share one cell until an access tells them apart.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <span>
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

  static constexpr uintptr_t kQuadBytes = 16;

  Cell& cell(uintptr_t address) {
    Page& page = page_of(address);
    const size_t quad = address % kPageBytes / kQuadBytes;
    if (!page.is_split[quad]) [[unlikely]]
      split(page, quad);
    return (*page.words)[address % kPageBytes / 4];
  }

  // The cell that the four words at this address share, or null if each has its own.
  Cell* shared_cell(uintptr_t address) {
    Page& page = page_of(address);
    const size_t quad = address % kPageBytes / kQuadBytes;
    return page.is_split[quad] ? nullptr : &page.quads[quad];
  }

  // The four words at this address share this cell from now on.
  void join(uintptr_t address, const Cell& cell) {
    Page& page = page_of(address);
    const size_t quad = address % kPageBytes / kQuadBytes;
    page.is_split[quad] = false;
    page.quads[quad] = cell;
  }

  // Forgets the accesses to the four words at this address if all are older than `time`, and gives
  // the cell that the words then share. Otherwise it gives null.
  Cell* join_if_older(uintptr_t address, uint32_t time) {
    for (const Cell& word : std::span(&cell(address), 4)) {
      if (std::max({word.write.time, word.atomic.time, word.reads[0].time, word.reads[1].time}) >=
          time)
        return nullptr;
    }
    join(address, {});
    return shared_cell(address);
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

  using Words = std::array<Cell, kPageBytes / 4>;

  struct Page {
    std::array<bool, kPageBytes / kQuadBytes> is_split;
    std::unique_ptr<Words> words;  // Null until a quad is split.
    alignas(sizeof(Cell)) std::array<Cell, kPageBytes / kQuadBytes> quads;
  };

  struct Recent {
    uintptr_t number = ~uintptr_t{0};
    Page* page = nullptr;
  };

  [[gnu::noinline]] static void split(Page& page, size_t quad) {
    if (page.words == nullptr) page.words = std::make_unique<Words>();
    page.is_split[quad] = true;
    std::fill_n(&(*page.words)[4 * quad], 4, page.quads[quad]);
  }

  Page& page_of(uintptr_t address) {
    const uintptr_t number = address / kPageBytes;
    Recent& recent = recent_[number % recent_.size()];
    if (recent.number != number) [[unlikely]]
      recent = {number, find_page(number)};
    return *recent.page;
  }

  [[gnu::noinline]] Page* find_page(uintptr_t number) {
    const auto [entry, is_new] = pages_.try_emplace(number, pages_.size());
    if (entry->second == pool_.size()) pool_.push_back(std::make_unique<Page>());
    Page* page = pool_[entry->second].get();
    if (is_new) page->is_split = {};
    return page;
  }

  std::array<Recent, 1024> recent_;
  std::unordered_map<uintptr_t, size_t> pages_;
  std::vector<std::unique_ptr<Page>> pool_;
};

}  // namespace kvassay::emulator
