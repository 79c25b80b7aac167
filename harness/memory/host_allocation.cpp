#include "harness/memory/host_allocation.h"

#include <sys/mman.h>

#include <algorithm>
#include <map>
#include <new>

namespace kvassay::harness {
namespace {

using Block = std::shared_ptr<std::byte>;

constexpr int64_t kHugePage = 2 << 20;
constexpr int64_t kLeastLarge = 4 * kHugePage;

// The freed blocks, by size. Null unless reuse_large_allocations() has been called.
std::multimap<int64_t, Block>* spare_blocks = nullptr;

Block allocate_sparse(int64_t bytes) {
  void* mapping = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  madvise(mapping, bytes, MADV_NOHUGEPAGE);  // With huge pages, each touched row would cost 2 MiB.
  return {static_cast<std::byte*>(mapping), [bytes](std::byte* memory) { munmap(memory, bytes); }};
}

Block allocate_dense(int64_t bytes) {
  constexpr std::align_val_t kAlignment{256};
  auto* memory = static_cast<std::byte*>(operator new(bytes, kAlignment));
  if (bytes >= kLeastLarge) {
    madvise(memory + kHugePage - reinterpret_cast<uintptr_t>(memory) % kHugePage, bytes - kHugePage,
            MADV_HUGEPAGE);
  }
  return {memory, [](std::byte* block) { operator delete(block, kAlignment); }};
}

Block reuse_or_allocate(int64_t bytes) {
  std::pair<int64_t, Block> taken;
  if (const auto spare = spare_blocks->lower_bound(bytes); spare != spare_blocks->end()) {
    taken = *spare;
    spare_blocks->erase(spare);
  } else {
    spare_blocks->clear();
    const int64_t roomy = bytes + bytes / 4;  // What is never touched costs nothing.
    taken = {roomy, allocate_dense(roomy)};
  }
  return {taken.second.get(), [taken](std::byte* /*memory*/) { spare_blocks->insert(taken); }};
}

}  // namespace

Block allocate_host(int64_t bytes, bool is_sparse) {
  if (is_sparse) return allocate_sparse(std::max<int64_t>(bytes, 1));
  return spare_blocks != nullptr && bytes >= kLeastLarge ? reuse_or_allocate(bytes)
                                                         : allocate_dense(bytes);
}

void reuse_large_allocations() {
  if (spare_blocks == nullptr) spare_blocks = new std::multimap<int64_t, Block>;
}

}  // namespace kvassay::harness
