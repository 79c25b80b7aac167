#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace kvassay::harness {

// Returns memory that is aligned to 256 bytes. Sparse memory reads as zeros, and costs nothing
// until it is written. Throws bad_alloc.
std::shared_ptr<std::byte> allocate_host(int64_t bytes, bool is_sparse);

// From now on, large blocks are kept for reuse when they are freed, because the page faults of a
// fresh block take longer than all other work on it. Only a program that allocates on one thread
// may call this.
void reuse_large_allocations();

}  // namespace kvassay::harness
