#include <cstring>

#include "harness/backends/backend.h"
#include "harness/backends/budget_allocator.h"
#include "harness/memory/bound_call.h"
#include "harness/specs/invocation.h"

namespace kvassay::harness {
namespace {

// Host memory that calls itself cuda:0, as every tensor of a case does.
class PretendDeviceAllocator : public Allocator {
 public:
  std::shared_ptr<void> allocate(int64_t bytes) override {
    return allocate_host(bytes, /*is_sparse=*/bytes > (1 << 20));
  }
  Device device() const override { return Device::cuda(); }
};

class ReferenceBackend : public Backend {
 public:
  std::string_view name() const override { return "reference"; }
  std::string device() const override { return "the CPU oracle itself; no kernel runs"; }
  int64_t workspace_bytes(const Op& /*op*/, const Layout& /*layout*/) const override { return 0; }

  Result run(const Op& op, const Image& image) override {
    PretendDeviceAllocator host;
    BudgetAllocator allocator(host, image.layout().call().conditions.memory_budget);
    Invocation invocation{allocator};
    try {
      image.layout().call().conditions.sampled
          ? op.check(image.binding())
          : op.run_reference(BoundCall(image.binding()).named(), invocation);
    } catch (const Error& error) {
      return {.refusal = error};
    }
    return {.outcome = std::move(invocation.outcome),
            .returned = allocator.collect(invocation.returned, std::memcpy)};
  }
};

}  // namespace

std::unique_ptr<Backend> make_reference_backend() { return std::make_unique<ReferenceBackend>(); }

}  // namespace kvassay::harness
