// One KV pool's canaries, and the launches on them.
#pragma once

#include "guard/mailbox.h"
#include "optimized/guard_step/guard_launch.h"

namespace kvassay::guard {

class Group {
 public:
  // `group` must have passed checked(). `true_tokens` is the token table, if there is one.
  Group(const GuardGroup& group, const GuardConfig& config,
        const std::optional<Tensor>& true_tokens, const Mailbox& mailbox, Memory& memory);

  // `ones` is an int64 tensor of ones, with an element for each request up to the capacity.
  void head(const GuardBatch& batch, const Tensor& ones, cudaStream_t stream);
  void tail(cudaStream_t stream) const;
  void sweep(const GuardCache& cache, cudaStream_t stream) const;

  std::vector<Tensor> buffers() const;
  const GuardStepArgs& args() const { return args_; }
  const GuardExtras& extras() const { return extras_; }

 private:
  GuardStepArgs args_;  // Holds the batch of the latest head().
  GuardExtras extras_;
  Workspace workspace_;
};

}  // namespace kvassay::guard
