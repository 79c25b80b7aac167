// Turns each descriptor into an Op, and registers it.
#include "ops/built_in.h"

#include "core/argument_binder.h"
#include "core/rule_set.h"
#include "core/rules.h"
#include "harness/declared/spec_op.h"
#include "harness/generation/breakers.h"
#include "harness/judging/memory_comparison.h"
#include "harness/memory/bound_call.h"
#include "harness/specs/limits_argument.h"
#include "harness/specs/op.h"
#include "harness/specs/parameter.h"
#include "harness/specs/schema.h"
#include "ops/attention/attention_merge.h"
#include "ops/attention/attention_paged.h"
#include "ops/attention/attention_varlen.h"
#include "ops/canary/canary_info.h"
#include "ops/canary/guard_step.h"
#include "ops/canary/plan.h"
#include "ops/canary/plan_allocate.h"
#include "ops/canary/plan_offsets.h"
#include "ops/canary/scatter_req_token_ids.h"
#include "ops/canary/verify.h"
#include "ops/canary/write.h"
#include "ops/forward/moe_gate.h"
#include "ops/forward/norm_scale_shift.h"
#include "ops/forward/verify_layout.h"
#include "ops/kv/kv_offload.h"
#include "ops/kv/kv_store.h"
#include "ops/kv/rope_store.h"
#include "ops/topk/topk_capture.h"
#include "ops/topk/topk_commit.h"
#include "ops/topk/topk_get.h"
#include "optimized/variants.h"

namespace kvassay::ops {
namespace {

// If a descriptor has a spec, its calls are generated from that spec.
template <class Descriptor>
class CallsOf : public Op {};

template <class Descriptor>
  requires requires { Descriptor::spec(); }
class CallsOf<Descriptor> : public SpecOp {
 public:
  CallsOf() : SpecOp(Descriptor::spec()) {}

 private:
  void complete(Case& call, Draw& draw) const override { Descriptor::complete(call, draw); }
};

template <class Descriptor>
class DescribedOp : public CallsOf<Descriptor> {
 public:
  using Args = typename Descriptor::Args;
  using Base = CallsOf<Descriptor>;

  DescribedOp() {
    Args args;
    SchemaVisitor schema;
    fields(args, schema);
    // A case may pick limits for any op, even one that has none.
    if (Limits unused{}; !requires { &Args::limits; }) schema(kLimitsArgument, unused, kDefaulted);
    parameters_ = std::move(schema.parameters);
    Breakers breakers(Args::kOp);
    Descriptor::add_breakers(breakers);
    breakers_ = breakers.take();
  }

  std::string_view name() const override { return Args::kOp; }
  std::string_view summary() const override { return Descriptor::kSummary; }
  const std::vector<Parameter>& parameters() const override { return parameters_; }
  std::vector<std::string_view> returned() const override { return Descriptor::returned(); }
  ByName<TensorData> results(const Case& call) const override { return Descriptor::results(call); }
  bool can_capture(const Case& call) const override { return Descriptor::can_capture(call); }
  const std::vector<Rule>& rules() const override { return rules_of<Args>().rules(); }
  const std::vector<Breaker>& breakers() const override { return breakers_; }
  std::vector<std::string_view> variants() const override {
    std::vector<std::string_view> names;
    for (const Variant& variant : kVariants) {
      if (variant.op == Args::kOp) names.push_back(variant.name);
    }
    return names;
  }
  int fuzz_weight() const override { return Descriptor::kFuzzWeight; }

  std::vector<std::string_view> hidden_size_names() const override {
    return Descriptor::hidden_size_names();
  }
  NamedSizes hidden_sizes(const Case& call) const override {
    return Descriptor::hidden_sizes(call);
  }

  Case generate(Draw& draw) const override {
    if constexpr (requires { Descriptor::generate; }) {
      Case call{.op = std::string(name())};
      Descriptor::generate(call, draw);
      return call;
    } else {
      return Base::generate(draw);
    }
  }

  void corrupt_indices(Case& call, Draw& draw) const override {
    if constexpr (requires { Descriptor::corrupt_indices; }) {
      Descriptor::corrupt_indices(call, draw);
    } else {
      Base::corrupt_indices(call, draw);
    }
  }

  void add_far_offsets(Case& call, int64_t address_space, Draw& draw) const override {
    if constexpr (requires { Descriptor::add_far_offsets; }) {
      Descriptor::add_far_offsets(call, address_space, draw);
    } else {
      Base::add_far_offsets(call, address_space, draw);
    }
  }

  std::optional<Case> giant(Draw& draw) const override {
    Case call{.op = std::string(name()), .conditions = {.sampled = true}};
    Descriptor::make_giant(call, draw);
    if (call.args.empty()) return std::nullopt;
    return call;
  }
  Work work(const Case& call) const override { return Descriptor::work(call); }

  std::vector<Dimension> dimensions(const Case& call) const override {
    return Descriptor::dimensions(call);
  }
  std::vector<Case> simpler_calls(const Case& call) const override {
    if constexpr (requires { Descriptor::simpler_calls; }) {
      return Descriptor::simpler_calls(call);
    } else {
      return Base::simpler_calls(call);
    }
  }

  std::vector<Range> allowed_races(const Binding& binding) const override {
    return Descriptor::allowed_races(args(binding));
  }
  ByName<Integers> spare_rows(const Case& call) const override {
    return Descriptor::spare_rows(call);
  }
  PoolRows pool_rows(const Case& call, const std::string& pool) const override {
    return Descriptor::pool_rows(call, pool);
  }
  int64_t most_rows_used(const Case& call, std::string_view tensor) const override {
    return Descriptor::most_rows_used(call, tensor);
  }
  int64_t reference_bytes_per_row(std::string_view tensor) const override {
    return Descriptor::reference_bytes_per_row(tensor);
  }

  void check_arguments(const NamedCall& call) const override {
    kvassay::check(bind_arguments<Args>(call));
  }
  void check(const Binding& binding) const override { Descriptor::check(args(binding)); }
  bool has_bad_data(const Binding& binding) const override {
    return Descriptor::has_bad_data(args(binding));
  }
  void run_reference(const NamedCall& call, Invocation& invocation) const override {
    Descriptor::run_reference(bind_arguments<Args>(call), invocation);
  }
  void reconcile(const reference::Outcome& outcome, MemoryComparison& comparison) const override {
    const Sides<Args> sides{args(comparison.before()), args(comparison.expected()),
                            args(comparison.actual()), outcome};
    Descriptor::reconcile(sides, comparison);
  }

 private:
  static Args args(const Binding& binding) {
    return bind_arguments<Args>(BoundCall(binding).named());
  }

  std::vector<Parameter> parameters_;
  std::vector<Breaker> breakers_;
};

template <class Descriptor>
void register_descriptor() {
  register_op(std::make_unique<DescribedOp<Descriptor>>());
}

}  // namespace

void register_built_in_ops() {
  register_descriptor<ScatterOp>();
  register_descriptor<VerifyPlanAllocateOp>();
  register_descriptor<WritePlanAllocateOp>();
  register_descriptor<PlanOffsetsOp>();
  register_descriptor<PlanOp>();
  register_descriptor<WriteOp>();
  register_descriptor<VerifyOp>();
  register_descriptor<GuardStepOp>();
  register_descriptor<TopkCaptureOp>();
  register_descriptor<TopkCommitOp>();
  register_descriptor<TopkGetOp>();
  register_descriptor<AttentionVarlenOp>();
  register_descriptor<AttentionPagedOp>();
  register_descriptor<AttentionMergeOp>();
  register_descriptor<KvStoreOp>();
  register_descriptor<RopeStoreOp>();
  register_descriptor<KvOffloadOp>();
  register_descriptor<VerifyLayoutOp>();
  register_descriptor<MoeGateOp>();
  register_descriptor<NormScaleShiftOp>();
  register_descriptor<CanaryInfoOp>();
}

}  // namespace kvassay::ops
