// Finds the rows of keys and values in a cache, and copies them into shared memory 16 bytes at a
// time. It serves any page size, and a packed call too, whose keys all lie in one page.
#pragma once

#include <cuda_pipeline.h>

#include "core/arithmetic.h"
#include "optimized/attention/attention_problem.cuh"
#include "optimized/device/divisor.cuh"

namespace kvassay {

// Reads an input. With `kIsGuess`, a running kernel may still be writing it, so the result is
// neither kept in L1 nor reused by the compiler.
template <bool kIsGuess>
__device__ int32_t load_input(const int32_t* word) {
#ifdef __CUDA_ARCH__
  if constexpr (kIsGuess) {
    int32_t value = 0;
    asm volatile("ld.relaxed.gpu.global.s32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    return value;
  }
#endif
  return __ldg(word);
}

// Where a key and its value start, in packs of 16 bytes from the start of their tensors.
struct CacheRow {
  static constexpr uint32_t kNone = 0xffffffff;  // A row that is to read as zeros.

  uint32_t key = kNone;
  uint32_t value = kNone;
};

// A key's place, of which the page may still be on its way from memory.
struct PendingRow {
  int page = 0;
  int slot = -1;  // Negative if there is no such key.
};

class CacheRows {
 public:
  // The keys and values must be in aligned packs. Gives false if either spans 64 GiB or more.
  static bool can_address(const AttentionProblem& p) {
    const auto fits = [&](const Heads& tensor) {
      const auto reach = [](int64_t count, int64_t stride) {
        return static_cast<double>(std::max<int64_t>(count - 1, 0)) * static_cast<double>(stride);
      };
      const double elements =
          reach(p.paging.pages, tensor.page_stride) + reach(p.kv_heads, tensor.head_stride) +
          reach(p.is_paged() ? p.paging.page_size : p.key_count, tensor.token_stride) +
          static_cast<double>(tensor.size);
      return elements / tensor.pack_elements() < CacheRow::kNone;
    };
    return fits(p.k) && fits(p.v);
  }

  explicit CacheRows(const AttentionProblem& p)
      : table_(p.paging.table),
        page_size_(static_cast<int>(p.is_paged() ? p.paging.page_size : kInt32Max)),
        pages_(static_cast<uint32_t>(p.is_paged() ? std::min(p.paging.pages, kInt32Max + 1) : 1)),
        pages_a_request_(p.is_paged() ? 1 : 0),
        keys_(Strides::of(p.k)),
        values_(Strides::of(p.v)) {}

  // Starts to read the page table. Nothing waits for that until `find` is called.
  template <bool kIsGuess = false>
  __device__ PendingRow look_up(int request, int key, bool exists) const {
    const int column = page_size_.quotient(key);
    int page = request * pages_a_request_;
    if (exists && table_.data != nullptr)
      page = load_input<kIsGuess>(table_.address(request, column));
    return {page, exists ? key - column * page_size_.value() : -1};
  }

  // A key that exists, but whose page the cache lacks, is bad data.
  __device__ bool has_page(PendingRow row) const {
    return static_cast<uint32_t>(row.page) < pages_;
  }

  // The key must exist, and the cache must have its page.
  __device__ CacheRow locate(PendingRow row, int kv_head) const {
    return {keys_.packs_to(row, kv_head), values_.packs_to(row, kv_head)};
  }

  // For any key, without a branch. It leaves the flagging to its caller, and only ever sets
  // `has_bad`.
  __device__ CacheRow find(PendingRow row, int kv_head, bool& has_bad) const {
    const bool is_held = has_page(row);
    has_bad |= row.slot >= 0 && !is_held;
    const uint32_t none = row.slot >= 0 && is_held ? 0 : CacheRow::kNone;
    const CacheRow place = locate(row, kv_head);
    return {place.key | none, place.value | none};
  }

 private:
  struct Strides {
    static Strides of(const Heads& tensor) {
      const auto packs = [&](int64_t stride) {
        return static_cast<uint32_t>(stride / tensor.pack_elements());
      };
      return {packs(tensor.page_stride), packs(tensor.token_stride), packs(tensor.head_stride)};
    }
    __device__ uint32_t packs_to(PendingRow row, int kv_head) const {
      return row.page * page + row.slot * slot + kv_head * head;
    }

    uint32_t page;
    uint32_t slot;
    uint32_t head;
  };

  RequestTable<int32_t> table_;
  Divisor page_size_;
  uint32_t pages_;
  int pages_a_request_;  // If there is no table.
  Strides keys_;
  Strides values_;
};

// Starts to copy one pack. If it is not real, zeros arrive, and `from` is never read.
// What no other block will read is marked to leave L2 first.
template <bool kIsReadOnce = false>
__device__ void copy_pack(uint4* to, const uint4* from, bool is_real) {
#ifdef __CUDA_ARCH__
  const auto address = static_cast<uint32_t>(__cvta_generic_to_shared(to));
  if constexpr (kIsReadOnce) {  // NOLINT(bugprone-branch-clone): the instructions differ.
    uint64_t policy = 0;
    asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
    asm volatile(
        "{ .reg .pred skips; setp.eq.b32 skips, %2, 0;"
        " cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, skips, %3; }" ::"r"(address),
        "l"(from), "r"(int{is_real}), "l"(policy)
        : "memory");
  } else {
    asm volatile(
        "{ .reg .pred skips; setp.eq.b32 skips, %2, 0;"
        " cp.async.cg.shared.global [%0], [%1], 16, skips; }" ::"r"(address),
        "l"(from), "r"(int{is_real})
        : "memory");
  }
#else
  static constexpr uint4 kUnread{};
  __pipeline_memcpy_async(to, is_real ? from : &kUnread, sizeof(uint4),
                          is_real ? 0 : sizeof(uint4));
#endif
}

// The address of a pack, which may lie outside the tensor if the pack is not real.
__device__ inline const uint4* pack_at(const void* start, uint64_t pack) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): pointer arithmetic may not leave the tensor.
  return reinterpret_cast<const uint4*>(reinterpret_cast<uintptr_t>(start) + pack * sizeof(uint4));
}

// The same in one instruction. The compiler would take four, by adding up all the offsets first.
__device__ inline const uint4* packs_after(const uint4* start, uint32_t packs) {
#ifdef __CUDA_ARCH__
  asm("mad.wide.u32 %0, %1, 16, %0;" : "+l"(start) : "r"(packs));
  return start;
#else
  return pack_at(start, packs);
#endif
}

// Asks L2 to fetch a pack and its neighbours. It is only a hint, which changes no result.
__device__ inline void prefetch_pack([[maybe_unused]] const uint4* pack) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.global.L2 [%0];" ::"l"(pack));
#endif
}

}  // namespace kvassay
