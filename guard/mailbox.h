// Carries violations from the device to the host. The first violation sets a flag in pinned memory,
// the *doorbell*, so a clean step costs the host only one read. A kernel then copies the ring into
// pinned memory and empties it, in the stream's order.
#pragma once

#include <span>

#include "guard/memory.h"
#include "guard/monitor.h"
#include "optimized/guard_step/guard_launch.h"

namespace kvassay::guard {

class Mailbox {
 public:
  Mailbox(Memory& memory, int64_t capacity, bool folds_repeats);

  void connect(GuardStepArgs& args, GuardExtras& extras) const;  // Makes the kernels report here.
  bool has_rung() const;

  // Starts a delivery. Each one must have arrived before the next is asked for.
  void ask(cudaStream_t stream);
  bool has_arrived() const;
  void wait() const;
  const Ledger& ledger() const { return *delivered_; }
  std::span<const GuardViolation> rows() const;
  void clear_ledger(cudaStream_t stream) const;
  void forget_repeats(cudaStream_t stream) const;

 private:
  Tensor ring_;
  Tensor prints_;   // Without data unless repeats are folded.
  Ledger* ledger_;  // On the device. The next three are pinned.
  Ledger* delivered_;
  GuardViolation* delivered_rows_;
  int32_t* doorbell_;
  std::shared_ptr<std::remove_pointer_t<cudaEvent_t>> delivery_;
};

}  // namespace kvassay::guard
