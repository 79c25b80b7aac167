#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace kvassay::harness {

// Aligned to 256 bytes. Sparse memory is zero, and costs nothing until written. Throws bad_alloc.
std::shared_ptr<std::byte> allocate_host(int64_t bytes, bool is_sparse);

// From now on large blocks are kept when they are freed: their page faults take longer than all
// else that happens to them. For a program that allocates on one thread.
void reuse_large_allocations();

}  // namespace kvassay::harness
