#include "bindings/named_args.h"

namespace kvassay::bindings {

void run_reference(const NamedCall& call) {
  NoAllocator allocator;
  harness::Invocation invocation{allocator};
  with_args(call, true, [&]<class Descriptor>(const auto& args) {
    Descriptor::run_reference(args, invocation);
  });
}

void check(const NamedCall& call) {
  with_args(call, true, []<class>(const auto& args) { kvassay::check(args); });
}

}  // namespace kvassay::bindings
