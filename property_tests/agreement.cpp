#include "harness/generation/views.h"
#include "property_tests/property.h"

namespace kvassay::properties {
namespace {

class EachOp : public Property, public ::testing::WithParamInterface<std::string_view> {};

TEST_P(EachOp, EqualsTheReference) {
  for_all([&](Draw& draw) {
    Case call = valid_call(GetParam(), draw);
    if (draw.one_in(4)) op_of(call).corrupt_indices(call, draw);
    vary_views(op_of(call), call, draw);
    call.conditions = {.schedule_seed = draw.bits(),
                       .multiprocessors = draw.between(1, 3),
                       .graph = draw.one_in(4)};
    require_passes(call);
  });
}

INSTANTIATE_TEST_SUITE_P(Ops, EachOp, ::testing::ValuesIn(harness::op_names()),
                         [](const auto& info) { return std::string(info.param); });

}  // namespace
}  // namespace kvassay::properties
