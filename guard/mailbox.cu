#include "guard/mailbox.h"

#include "optimized/cuda_resource.h"
#include "optimized/device/launch.cuh"
#include "optimized/device/thread.cuh"

namespace kvassay::guard {
namespace {

constexpr int kThreads = 128;
constexpr int kLedgerWords = sizeof(Ledger) / sizeof(uint64_t);
static_assert(sizeof(GuardViolation) == kGuardViolationFields * sizeof(uint64_t));

struct Params {
  uint64_t* ledger;  // The count of violations is its first word.
  const uint64_t* ring;
  uint64_t capacity;
  uint64_t* delivered;
  uint64_t* delivered_rows;
  int32_t* doorbell;
};

__global__ void __launch_bounds__(kThreads)
    delivery_kernel(const __grid_constant__ Pending<Params> pending) {
  const Params& p = pending.wait();
  const uint64_t words = min(p.ledger[0], p.capacity) * kGuardViolationFields;
  for (uint64_t i = threadIdx.x; i < words; i += kThreads) p.delivered_rows[i] = p.ring[i];
  if (thread_in_block() < kLedgerWords) p.delivered[threadIdx.x] = p.ledger[threadIdx.x];
  __syncthreads();  // Every thread must have read the count before it is cleared.
  if (thread_in_block() != 0) return;
  p.ledger[0] = 0;
  *p.doorbell = 0;
}

}  // namespace

Mailbox::Mailbox(Memory& memory, int64_t capacity, bool folds_repeats)
    : ring_(memory.tensor(DType::kInt64, {capacity, kGuardViolationFields})),
      prints_(folds_repeats ? memory.tensor(DType::kInt64, {kRememberedViolations}) : Tensor()),
      ledger_(memory.tensor(DType::kInt64, {kLedgerWords}).as<Ledger>()),
      delivered_(static_cast<Ledger*>(memory.pinned(sizeof(Ledger)))),
      delivered_rows_(
          static_cast<GuardViolation*>(memory.pinned(capacity * sizeof(GuardViolation)))),
      doorbell_(static_cast<int32_t*>(memory.pinned(sizeof(int32_t)))) {
  cudaEvent_t event = nullptr;
  check_cuda(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "cudaEventCreateWithFlags");
  delivery_ = own_cuda_resource(ring_.device, event, cudaEventDestroy);
}

void Mailbox::connect(GuardStepArgs& args, GuardExtras& extras) const {
  const auto words = [&](void* first, int64_t count) {
    return Tensor::contiguous(first, DType::kInt64, {count}, ring_.device);
  };
  args.violation_ring = ring_;
  args.violation_count = words(&ledger_->violations, 1);
  args.slot_run_counter = words(&ledger_->slots, kKernelKinds);
  args.kernel_run_counter = words(&ledger_->launches, kKernelKinds);
  extras.doorbell = doorbell_;
  extras.prints = prints_.as<uint64_t>();
  extras.repeats = &ledger_->repeats;
}

bool Mailbox::has_rung() const { return *static_cast<volatile int32_t*>(doorbell_) != 0; }

void Mailbox::ask(cudaStream_t stream) {
  const CurrentDevice device(ring_.device);
  Kernel<Params>{delivery_kernel, kThreads}.launch(
      1, stream,
      {reinterpret_cast<uint64_t*>(ledger_), ring_.as<const uint64_t>(),
       static_cast<uint64_t>(ring_.shape[0]), reinterpret_cast<uint64_t*>(delivered_),
       reinterpret_cast<uint64_t*>(delivered_rows_), doorbell_});
  check_cuda(cudaEventRecordWithFlags(delivery_.get(), stream, cudaEventRecordDefault),
             "cudaEventRecordWithFlags");
}

bool Mailbox::has_arrived() const {
  const cudaError_t state = cudaEventQuery(delivery_.get());
  if (state != cudaErrorNotReady) check_cuda(state, "cudaEventQuery");
  return state == cudaSuccess;
}

void Mailbox::wait() const {
  check_cuda(cudaEventSynchronize(delivery_.get()), "cudaEventSynchronize");
}

std::span<const GuardViolation> Mailbox::rows() const {
  return {delivered_rows_, std::min<uint64_t>(delivered_->violations, ring_.shape[0])};
}

void Mailbox::forget_repeats(cudaStream_t stream) const {
  if (prints_.data == nullptr) return;
  check_cuda(cudaMemsetAsync(prints_.data, 0, kRememberedViolations * sizeof(uint64_t), stream),
             "cudaMemsetAsync");
}

void Mailbox::clear_ledger(cudaStream_t stream) const {
  check_cuda(cudaMemsetAsync(ledger_, 0, sizeof(Ledger), stream), "cudaMemsetAsync");
}

}  // namespace kvassay::guard
