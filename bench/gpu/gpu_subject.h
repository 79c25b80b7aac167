// The base class for kernels on a GPU, ours or a peer's, so that all are checked and timed in the
// same way.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "bench/gpu/stopwatch.h"
#include "bench/run/subject.h"

namespace kvassay::bench {

class GpuSubject : public Subject {
 public:
  std::string device() const final { return stopwatch_.gpu().name(); }
  harness::Result run(const harness::Op& op, const harness::Image& image) final;
  std::vector<Clock> take_clocks() final;
  const Stopwatch& stopwatch() const { return stopwatch_; }

  // Launches the call, and returns the variant's name if it is known. Results that a kernel returns
  // are copied into the call's tensors only if `is_checked` is set.
  using Launch = std::function<std::string_view(bool is_checked)>;
  virtual Launch bind(const harness::Op& op, const harness::Binding& binding,
                      cudaStream_t stream) = 0;

 private:
  struct Call;

  Stopwatch stopwatch_;
  std::shared_ptr<Call> call_;
};

std::unique_ptr<GpuSubject> make_kernel_subject();  // Our own kernels, called from C++.

// Adds the GPU's name, its measured limits and CUDA's versions to the results.
void describe_gpu(Results& results);

}  // namespace kvassay::bench
