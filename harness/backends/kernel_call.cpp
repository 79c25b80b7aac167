#include "harness/backends/kernel_call.h"

#include <algorithm>

#include "harness/files/case_file.h"
#include "harness/memory/layout.h"

namespace kvassay::harness {
namespace {

KernelActivity* published = nullptr;  // Null in a process that is no worker.

}  // namespace

void publish_kernel_activity(KernelActivity* activity) { published = activity; }

KernelCall::KernelCall(const Layout& layout, double compile_time, bool backs_sparse_tensors) {
  if (published == nullptr) return;
  int64_t sparse_bytes = 0;
  for (const Layout::Block& block : layout.blocks())
    sparse_bytes += block.is_sparse && backs_sparse_tensors ? block.bytes : 0;
  published->sparse_bytes = sparse_bytes;
  published->most_dense_bytes = std::max(published->most_dense_bytes.load(), layout.backed_bytes());
  published->compile_time = compile_time;
  ++published->step;
}

KernelCall::~KernelCall() {
  if (published != nullptr) ++published->step;
}

GpuWait::GpuWait() {
  if (published != nullptr) published->waits_for_gpu = true;
}

GpuWait::~GpuWait() {
  if (published != nullptr) published->waits_for_gpu = false;
}

ReferenceCall::ReferenceCall(const Case& call) {
  if (published == nullptr) return;
  ++published->reference_runs;
  std::array<char, 1024>& text = published->reference_call;
  text.at(outline_text(call).copy(text.data(), text.size() - 1)) = '\0';
}

ReferenceCall::~ReferenceCall() {
  if (published != nullptr) published->reference_call[0] = '\0';
}

}  // namespace kvassay::harness
