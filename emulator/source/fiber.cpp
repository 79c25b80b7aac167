#include "emulator/source/fiber.h"

#include <sanitizer/common_interface_defs.h>
#include <sys/mman.h>

#include <new>

namespace kvassay::emulator {
namespace {

namespace context = boost::context::detail;

// Kernels need far less, but a sanitizer writes its report on the stack that faulted.
constexpr size_t kStackBytes = size_t{256} << 10;
constexpr size_t kGuardBytes = size_t{64} << 10;
constexpr size_t kMappedBytes = kGuardBytes + kStackBytes + kGuardBytes;

}  // namespace

Fiber::Fiber(void (*entry)(), size_t index)
    : entry_(entry),
      mapping_(mmap(nullptr, kMappedBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
                    -1, 0)) {
  char* bottom = static_cast<char*>(mapping_) + kGuardBytes;
  if (mapping_ == MAP_FAILED || mprotect(bottom, kStackBytes, PROT_READ | PROT_WRITE) != 0) {
    throw std::bad_alloc();
  }
  stack_bottom_ = bottom;
  stack_bytes_ = kStackBytes - index % 61 * 1088;
  context_ = context::make_fcontext(bottom + stack_bytes_, stack_bytes_, start);
}

Fiber::~Fiber() {
  if (mapping_ != nullptr) munmap(mapping_, kMappedBytes);
}

void Fiber::switch_to(Fiber& next) {
  next_ = &next;
  void* fake_stack = nullptr;
  __sanitizer_start_switch_fiber(&fake_stack, next.stack_bottom_, next.stack_bytes_);
  const context::transfer_t transfer = context::jump_fcontext(next.context_, this);
  arrive(transfer, fake_stack);
}

void Fiber::start(context::transfer_t transfer) {
  arrive(transfer, nullptr);
  static_cast<Fiber*>(transfer.data)->next_->entry_();
}

void Fiber::arrive(context::transfer_t transfer, void* fake_stack) {
  Fiber& previous = *static_cast<Fiber*>(transfer.data);
  previous.context_ = transfer.fctx;
  __sanitizer_finish_switch_fiber(fake_stack, &previous.stack_bottom_, &previous.stack_bytes_);
}

}  // namespace kvassay::emulator
