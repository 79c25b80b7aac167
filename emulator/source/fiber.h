#pragma once

#include <boost/context/detail/fcontext.hpp>
#include <cstddef>

namespace kvassay::emulator {

// A stack and a place to resume on it. Built on fcontext, since Boost's public fibers tell ASan of
// their switches only in ucontext mode, which is twenty times slower.
class Fiber {
 public:
  Fiber() = default;  // The host thread's own stack.
  // `entry` must never return. `index` staggers the stacks across the cache's sets.
  Fiber(void (*entry)(), size_t index);
  ~Fiber();
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  // Called on the running fiber. Returns when another one switches back.
  void switch_to(Fiber& next);

 private:
  static void start(boost::context::detail::transfer_t transfer);
  static void arrive(boost::context::detail::transfer_t transfer, void* fake_stack);

  void (*entry_)() = nullptr;
  void* mapping_ = nullptr;
  const void* stack_bottom_ = nullptr;
  size_t stack_bytes_ = 0;
  boost::context::detail::fcontext_t context_ = nullptr;
  Fiber* next_ = nullptr;
};

}  // namespace kvassay::emulator
