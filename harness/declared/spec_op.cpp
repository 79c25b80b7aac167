#include "harness/declared/spec_op.h"

#include <algorithm>

#include "harness/declared/call_generator.h"
#include "harness/declared/call_sizes.h"
#include "harness/declared/declared_rules.h"
#include "harness/declared/large_sizes.h"
#include "harness/declared/positions.h"
#include "harness/generation/views.h"
#include "harness/specs/parameter.h"

namespace kvassay::harness {
namespace {

constexpr int64_t kLeastModelBudget = 1 << 14;

int64_t at_rung(int64_t least, int rung) {
  for (; rung > 0; --rung) least *= LargeCallPlan::kGrowthOfARung;
  return least;
}

// Gives `call` the values and scalars of `fresh`, wherever that changes no shape.
void take_values(Case& call, Case fresh, Draw& draw) {
  std::erase_if(call.args, [&](const auto& argument) {
    return std::holds_alternative<double>(argument.second) && !fresh.has(argument.first);
  });
  for (auto& [name, value] : fresh.args) {
    auto* tensor = std::get_if<TensorData>(&value);
    if (tensor == nullptr) {
      // Flags seldom change, because a flag often chooses another kernel, which would not share the
      // first call's state.
      const bool stays = std::holds_alternative<bool>(value) && !draw.one_in(8);
      if (!stays && (call.has(name) || std::holds_alternative<double>(value)))
        call.set(name, value);
    } else if (call.has(name) && call.tensor(name).shape == tensor->shape &&
               !call.tensor(name).rows) {
      tensor->convert(call.tensor(name).dtype);
      call.tensor(name).bytes = std::move(tensor->bytes);
    }
  }
}

}  // namespace

Case SpecOp::call_with(const Sizes& sizes, Draw& draw) const {
  Case call = draw_call(spec_, sizes, draw);
  if (!declaration().empty()) call.declared_op = this;
  complete(call, draw);
  return call;
}

Sizes SpecOp::draw_sizes(const SizeSearch& search, Draw& draw) const {
  std::optional<Sizes> sizes = search.draw_sizes(draw);
  if (!sizes) {
    // This cannot fail, because the same search had to succeed for the spec to be accepted.
    Draw first(0, Scale::kTiny);
    return unbounded_.draw_sizes(first).value();
  }
  if (spec_.rules.empty() || !draw.one_in(6)) return *sizes;
  const OwnRule& rule = spec_.rules[draw.below(std::ssize(spec_.rules))];
  const std::optional<Sizes> edge = search.at_boundary(*sizes, rule, /*is_broken=*/false, draw);
  return edge && can_afford(search.cost(*edge), draw) ? *edge : *sizes;
}

Case SpecOp::generate(Draw& draw) const {
  const Bounds* bounds = draw.bounds();
  Case call = call_with(bounds != nullptr ? draw_sizes(SizeSearch(spec_, bounds), draw)
                                          : draw_sizes(unbounded_, draw),
                        draw);
  if (draw.one_in(3)) add_results(call);
  for (auto& [name, value] : call.args) {
    auto* tensor = std::get_if<TensorData>(&value);
    if (tensor == nullptr || tensor->shape.empty() || tensor->strides) continue;
    // A stride of 0 repeats some values over the others, which would spread a cache's junk.
    const TensorSpec* declared = spec_.find_tensor(name);
    const auto has_junk = [&](const TensorSpec& table) {
      return !table.page.empty() && declared->dim_of(table.into);
    };
    const bool may_repeat = declared != nullptr && declared->role == TensorSpec::Role::kIn &&
                            std::ranges::none_of(spec_.tensors, has_junk);
    *tensor = (may_repeat ? with_any_strides : with_distinct_strides)(std::move(*tensor), draw);
  }
  return call;
}

void SpecOp::corrupt_indices(Case& call, Draw& draw) const {
  std::vector<const TensorSpec*> tensors;
  for (const TensorSpec& tensor : spec_.tensors) {
    if (call.has(tensor.name) && !tensor.holds_data()) tensors.push_back(&tensor);
  }
  if (tensors.empty()) return;
  corrupt_positions(spec_, *tensors[draw.below(std::ssize(tensors))], sizes_of_call(spec_, call),
                    call, draw);
}

void SpecOp::add_far_offsets(Case& call, int64_t address_space, Draw& draw) const {
  add_results(call);
  std::vector<std::string_view> names;
  for (const auto& [name, value] : call.args) {
    const auto* tensor = std::get_if<TensorData>(&value);
    if (tensor != nullptr && !tensor->shape.empty() && !tensor->on_host && name != kStatus)
      names.push_back(name);
  }
  if (!names.empty()) stretch(call, names, address_space, draw);
}

// Shrinks each free size. That reaches a size such as `half`, which is in no shape itself but
// changes several axes at once.
std::vector<Case> SpecOp::simpler_calls(const Case& call) const {
  const Sizes sizes = sizes_of_call(spec_, call);
  std::vector<Case> calls;
  if (sizes.size() < spec_.sizes.size()) return calls;
  for (const SizeSpec& size : spec_.sizes) {
    const int64_t now = sizes.at(size.name);
    if (size.formula || now <= 0) continue;
    for (const int64_t wanted : {int64_t{1}, now / 2, now - 1 - now / 8}) {
      Sizes smaller = sizes;
      smaller[size.name] = size.allowed.at_or_below(wanted);
      apply_formulas(spec_, smaller);
      if (smaller.at(size.name) >= now) continue;
      if (std::optional<Case> cut = cut_to(spec_, call, smaller)) calls.push_back(*std::move(cut));
    }
  }
  return calls;
}

int SpecOp::lanes(LargeCallPlan::Kind kind) const {
  if (kind == LargeCallPlan::Kind::kFar) return static_cast<int>(far_axes_.size());
  const auto growing = static_cast<int>(unbounded_.growing().size());
  if (kind == LargeCallPlan::Kind::kCapacity) return growing;
  // A real model's heads leave no budget for two long lengths, so such calls get a lane of their
  // own.
  return lengths_of(spec_, unbounded_).size() > 1 ? 2 : std::min(growing, 1);
}

// The slices are made wide so that a short lead is enough. The batch or the pool then has a size
// that a real server may have.
std::optional<Case> SpecOp::far_call(const SizeSearch& search, const FarAxis& axis,
                                     const FarRoom& room, Draw& draw) const {
  const bool is_pool = !axis.dimension.places.empty();
  const int64_t budget = is_pool ? draw.pick({1 << 8, 1 << 12, 1 << 14}) : 1 << 16;
  const std::optional<Sizes> sizes = draw_model_sizes(spec_, search, budget, axis.name, draw);
  if (!sizes) return std::nullopt;
  Case call = call_with(*sizes, draw);
  call.conditions.far_axis = axis.name;
  call.conditions.far_lead = draw_far_lead(spec_, search, axis, call, room, draw);
  return call.conditions.far_lead > 0 ? std::optional(call) : std::nullopt;
}

std::optional<Case> SpecOp::large_call(const LargeCallPlan& plan, const FarRoom& room,
                                       Draw& draw) const {
  const SizeSearch search(spec_, draw.bounds());
  if (plan.kind == LargeCallPlan::Kind::kFar)
    return far_call(search, far_axes_.at(plan.lane), room, draw);
  const int64_t budget = at_rung(kLeastModelBudget, plan.rung);
  const std::optional<Sizes> sizes =
      plan.kind == LargeCallPlan::Kind::kCapacity
          ? draw_capacity_sizes(spec_, search, unbounded_.growing().at(plan.lane)->name,
                                at_rung(kLeastCapacity, plan.rung), draw)
      : plan.lane == 0 ? draw_model_sizes(spec_, search, budget, "", draw)
                       : draw_long_sizes(spec_, search, budget, draw);
  return sizes ? std::optional(call_with(*sizes, draw)) : std::nullopt;
}

std::optional<Case> SpecOp::repeated(const Case& call, Draw& draw) const {
  Sizes sizes = sizes_of_call(spec_, call);
  if (!has_valid_sizes(spec_, sizes)) return std::nullopt;
  const SizeSearch search(spec_, draw.bounds());
  for (const SizeSpec& size : spec_.sizes) {
    if (!size.argument || size.formula || size.is_in_a_shape || draw.one_in(2)) continue;
    Sizes changed = sizes;
    changed[size.name] = search.draw_value(size, /*is_long=*/false, draw);
    apply_formulas(spec_, changed);
    if (search.is_valid(changed)) sizes = changed;
  }
  Case again = call;
  take_values(again, call_with(sizes, draw), draw);
  set_size_arguments(spec_, sizes, again);
  // The call keeps its tensors, so a flag that asks for a result must stay as it is.
  if (results(again).size() != results(call).size()) {
    for (const auto& [name, value] : call.args) {
      if (std::holds_alternative<bool>(value)) again.set(name, value);
    }
  }
  return again;
}

std::optional<Dimension> SpecOp::far_dimension(std::string_view axis) const {
  const auto found = std::ranges::find(far_axes_, axis, &FarAxis::name);
  return found != far_axes_.end() ? std::optional(found->dimension) : std::nullopt;
}

}  // namespace kvassay::harness
