// Turns each descriptor into an Op.
#include "harness/generation/breakers.h"
#include "harness/judging/memory_comparison.h"
#include "harness/specs/op.h"
#include "harness/specs/schema.h"
#include "ops/all.h"

namespace kvassay::harness {
namespace {

template <class Descriptor>
class DescribedOp : public Op {
 public:
  using Args = typename Descriptor::Args;

  DescribedOp() {
    Args args;
    SchemaVisitor schema;
    Descriptor::fields(args, schema);
    // A case may pick limits for any op, even one that has none.
    if (Limits unused{}; !requires { &Args::limits; }) schema("limits", unused);
    parameters_ = std::move(schema.parameters);
    Breakers breakers(Descriptor::kName);
    Descriptor::add_breakers(breakers);
    breakers_ = breakers.take();
  }

  std::string_view name() const override { return Descriptor::kName; }
  std::string_view summary() const override { return Descriptor::kSummary; }
  const std::vector<Parameter>& parameters() const override { return parameters_; }
  std::vector<std::string_view> returned() const override { return Descriptor::returned(); }
  ByName<TensorData> results(const Case& call) const override { return Descriptor::results(call); }
  bool can_capture(const Case& call) const override { return Descriptor::can_capture(call); }
  const std::vector<Rule>& rules() const override { return rules_of<Args>().rules(); }
  const std::vector<Breaker>& breakers() const override { return breakers_; }
  int fuzz_weight() const override { return Descriptor::kFuzzWeight; }

  Case generate(Draw& draw) const override {
    Case call{.op = std::string(name())};
    Descriptor::generate(call, draw);
    return call;
  }
  void spoil(Case& call, Draw& draw) const override { Descriptor::spoil(call, draw); }
  void spread(Case& call, int64_t address_space, Draw& draw) const override {
    Descriptor::spread(call, address_space, draw);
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
    return Descriptor::simpler_calls(call);
  }

  std::vector<Range> contested(const Binding& binding) const override {
    return Descriptor::contested(args(binding));
  }
  ByName<Integers> spare_rows(const Case& call) const override {
    return Descriptor::spare_rows(call);
  }
  void check(const Binding& binding) const override { Descriptor::check(args(binding)); }
  void run_reference(const Binding& binding, Invocation& invocation) const override {
    Descriptor::run_reference(args(binding), invocation);
  }
  void reconcile(const reference::Outcome& outcome, Comparison& comparison) const override {
    const Sides<Args> sides{args(comparison.before()), args(comparison.expected()),
                            args(comparison.actual()), outcome};
    Descriptor::reconcile(sides, comparison);
  }

 private:
  static Args args(const Binding& binding) { return bind_args<Descriptor>(binding); }

  std::vector<Parameter> parameters_;
  std::vector<Breaker> breakers_;
};

}  // namespace

std::span<const Op* const> all_ops() {
  static const std::vector<const Op*> ops = [] {
    std::vector<const Op*> list;
    for_each_descriptor([&]<class Descriptor>() {
      static const DescribedOp<Descriptor> op;
      list.push_back(&op);
    });
    return list;
  }();
  return ops;
}

}  // namespace kvassay::harness
