// An op whose calls are generated from a spec. Declared ops and most built-in ops derive from this.
#pragma once

#include <vector>

#include "harness/declared/far_axes.h"
#include "harness/declared/size_search.h"
#include "harness/declared/spec.h"
#include "harness/specs/op.h"

namespace kvassay::harness {

class SpecOp : public Op {
 public:
  explicit SpecOp(Spec spec) : spec_(std::move(spec)), far_axes_(far_axes_of(spec_)) {}

  const Spec& spec() const { return spec_; }

  Case generate(Draw& draw) const override;
  void corrupt_indices(Case& call, Draw& draw) const override;
  void add_far_offsets(Case& call, int64_t address_space, Draw& draw) const override;
  std::vector<Case> simpler_calls(const Case& call) const override;
  int lanes(LargeCallPlan::Kind kind) const final;
  std::optional<Case> large_call(const LargeCallPlan& plan, const FarRoom& room,
                                 Draw& draw) const final;
  std::optional<Case> repeated(const Case& call, Draw& draw) const final;
  std::optional<Dimension> far_dimension(std::string_view axis) const final;

 protected:
  // Lets a subclass add to a generated call what the spec cannot express, such as special values.
  virtual void complete(Case& /*call*/, Draw& /*draw*/) const {}

 private:
  Case call_with(const Sizes& sizes, Draw& draw) const;
  Sizes draw_sizes(const SizeSearch& search, Draw& draw) const;
  std::optional<Case> far_call(const SizeSearch& search, const FarAxis& axis, const FarRoom& room,
                               Draw& draw) const;

  const Spec spec_;
  const std::vector<FarAxis> far_axes_;
  const SizeSearch unbounded_{spec_, nullptr};
};

}  // namespace kvassay::harness
