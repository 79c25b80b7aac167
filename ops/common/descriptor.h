// The includes and types that every descriptor's header needs. docs/adding-an-op.md says how to
// write a descriptor.
#pragma once

#include <string_view>
#include <vector>

#include "core/arithmetic.h"
#include "core/rules.h"
#include "harness/cases/case.h"
#include "harness/specs/dimension.h"
#include "harness/specs/invocation.h"
#include "harness/specs/op.h"
#include "harness/specs/parameter.h"
#include "harness/specs/pools.h"
#include "harness/specs/work.h"
#include "ops/common/namespace.h"
#include "reference/reference.h"

namespace kvassay::harness {
class Breakers;
class Draw;
class MemoryComparison;
struct Spec;
}  // namespace kvassay::harness

namespace kvassay::ops {

// One call's arguments, in three copies of its memory.
template <class Args>
struct Sides {
  Args before;
  Args expected;  // After the reference. Copying a cell of `actual` here accepts it.
  Args actual;    // After the backend.
  const reference::Outcome& outcome;
};

// The parts of a descriptor that an op may leave out.
struct DescriptorDefaults {
  static constexpr int kFuzzWeight = 20;

  static std::vector<std::string_view> returned() { return {}; }
  static ByName<TensorData> results(const Case& /*call*/) { return {}; }
  static std::vector<std::string_view> hidden_size_names() { return {}; }
  static NamedSizes hidden_sizes(const Case& /*call*/) { return {}; }
  static bool can_capture(const Case& /*call*/) { return true; }
  static void complete(Case& /*call*/, Draw& /*draw*/) {}
  static void check(const auto& args) { kvassay::check(args); }
  static bool has_bad_data(const auto& /*args*/) { return false; }
  static void make_giant(Case& /*call*/, Draw& /*draw*/) {}
  static Work work(const Case& /*call*/) { return {}; }
  static std::vector<Range> allowed_races(const auto& /*args*/) { return {}; }
  static PoolRows pool_rows(const Case& /*call*/, const std::string& /*pool*/) { return {}; }
  static int64_t most_rows_used(const Case& /*call*/, std::string_view /*tensor*/) {
    return kInt64Max;
  }
  static int64_t reference_bytes_per_row(std::string_view /*tensor*/) { return 0; }
  static ByName<Integers> spare_rows(const Case& /*call*/) { return {}; }
  static void reconcile(const auto& /*sides*/, MemoryComparison& /*comparison*/) {}
};

}  // namespace kvassay::ops
