// A base for descriptors that derive as much as possible from their spec. docs/adding-an-op.md says
// how to write one.
#pragma once

#include <string>
#include <vector>

#include "core/rule_set.h"
#include "harness/declared/bytes_moved.h"
#include "harness/declared/spec_structure.h"
#include "ops/common/descriptor.h"
#include "ops/common/searching_breakers.h"
#include "ops/common/specs.h"

namespace kvassay::ops {

ByName<TensorData> results_by_spec(const Spec& spec, const Case& call);
PoolRows pool_rows_by_spec(const Spec& spec, const Case& call, const std::string& pool);

// Gives these tensors new values, and rows that consist of whole, aligned 16-byte packs, which the
// fastest kernels need. Chance alone would seldom do that for all tensors of a call. `size` is the
// name of their last axis.
void pack_rows(Case& call, std::initializer_list<std::string_view> tensors, std::string_view size,
               Draw& draw);
// Puts a value that no op writes by chance into each element, and keeps the tensor's layout.
void mark_unwritten(TensorData& tensor, DType dtype);
// Varies the padding indices, since the op treats any negative index as padding, and not only the
// spec's `skip` value.
void vary_padding(TensorData& indices, Draw& draw);
// Puts infinities and NaNs into a few of the calls that are not large.
void add_non_finite(TensorData& tensor, Draw& draw);

// `Self` has its spec's JSON in kSpec.
template <class Self, class ItsArgs, reference::Outcome (*kReference)(const ItsArgs&)>
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): a descriptor is never constructed.
struct FromSpec : DescriptorDefaults {
  using Args = ItsArgs;
  static constexpr int kFuzzWeight = 8;

  static const Spec& spec() {
    static const Spec spec = read_spec(Self::kSpec);
    return spec;
  }
  static ByName<TensorData> results(const Case& call) { return results_by_spec(spec(), call); }
  static Work work(const Case& call) { return {.device_bytes = bytes_moved(spec(), call)}; }
  static void add_breakers(Breakers& breakers) {
    add_searching_breakers(rules_of<Args>().rules(), breakers);
  }
  static std::vector<Dimension> dimensions(const Case& /*call*/) {
    static const SpecStructure structure(spec());
    return structure.dimensions();
  }
  static PoolRows pool_rows(const Case& call, const std::string& pool) {
    return pool_rows_by_spec(spec(), call, pool);
  }
  static void run_reference(const Args& args, Invocation& invocation) {
    invocation.outcome = kReference(args);
  }
};

}  // namespace kvassay::ops
