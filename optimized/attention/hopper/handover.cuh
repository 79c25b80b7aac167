// Passes a value from each thread of one warpgroup to the same thread of another.
#pragma once

#include <cstring>

#include "optimized/attention/hopper/instructions.cuh"

namespace kvassay::hopper {

// It lies in shared memory, and holds one value of up to `kBytes` for each thread. Both sides count
// their values in `turn`, which starts at 0.
template <size_t kBytes>
class Handover {
 public:
  __device__ void reset() {
    filled_.reset(kGroupThreads);
    emptied_.reset(kGroupThreads);
  }

  template <class Value>
  __device__ void give(const Value& value, uint32_t& turn) {
    uint32_t words[words_of<Value>()];
    memcpy(words, &value, sizeof(Value));
    emptied_.wait(++turn % 2);
#pragma unroll
    for (size_t i = 0; i < words_of<Value>(); ++i) own_word(i) = words[i];
    filled_.arrive();
  }

  template <class Value>
  __device__ void take(Value& value, uint32_t& turn) {
    uint32_t words[words_of<Value>()];
    filled_.wait(turn++ % 2);
#pragma unroll
    for (size_t i = 0; i < words_of<Value>(); ++i) words[i] = own_word(i);
    emptied_.arrive();
    memcpy(&value, words, sizeof(Value));
  }

 private:
  template <class Value>
  __device__ static constexpr size_t words_of() {
    static_assert(sizeof(Value) <= kBytes && sizeof(Value) % sizeof(uint32_t) == 0);
    return sizeof(Value) / sizeof(uint32_t);
  }
  __device__ uint32_t& own_word(size_t index) {
    return words_[index][thread_in_block() % kGroupThreads];
  }

  uint32_t words_[kBytes / sizeof(uint32_t)][kGroupThreads];
  Barrier filled_;
  Barrier emptied_;
};

}  // namespace kvassay::hopper
