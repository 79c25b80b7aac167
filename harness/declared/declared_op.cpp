#include "harness/declared/declared_op.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "core/arithmetic.h"
#include "harness/declared/call_generator.h"
#include "harness/declared/call_sizes.h"
#include "harness/declared/declared_oracle.h"
#include "harness/declared/declared_rules.h"
#include "harness/declared/declared_workloads.h"
#include "harness/declared/positions.h"
#include "harness/declared/size_search.h"
#include "harness/declared/spec_structure.h"
#include "harness/generation/views.h"
#include "harness/json/json_node.h"
#include "harness/memory/bound_call.h"
#include "harness/specs/invocation.h"
#include "harness/specs/pools.h"
#include "harness/specs/work.h"
#include "support/file_error.h"

namespace kvassay::harness {
namespace {

Spec satisfiable(Spec spec) {
  const std::string obstacle = SizeSearch(spec, nullptr).obstacle();
  if (!obstacle.empty()) throw support::FileError("the sizes cannot all hold", obstacle);
  return spec;
}

class DeclaredOp : public Op {
 public:
  DeclaredOp(Spec spec, std::unique_ptr<const UserReference> reference)
      : spec_(satisfiable(std::move(spec))),
        structure_(spec_),
        rules_(spec_),
        oracle_(spec_, std::move(reference)) {}

  const Spec& spec() const { return spec_; }

  std::string_view name() const override { return spec_.name; }
  std::string_view summary() const override { return spec_.summary; }
  std::string_view declaration() const override { return spec_.json; }
  const std::vector<Parameter>& parameters() const override { return structure_.parameters(); }
  const std::vector<Rule>& rules() const override { return rules_.rules(); }
  const std::vector<Breaker>& breakers() const override { return rules_.breakers(); }

  std::vector<std::string_view> returned() const override { return {}; }
  bool can_capture(const Case& /*call*/) const override { return true; }
  std::vector<std::string_view> variants() const override { return {}; }
  int fuzz_weight() const override { return 20; }
  std::optional<Case> giant(Draw& /*draw*/) const override { return std::nullopt; }
  PoolRows pool_rows(const Case& /*call*/, const std::string& /*pool*/) const override {
    return {};
  }
  int64_t most_rows_used(const Case& /*call*/, std::string_view /*tensor*/) const override {
    return kInt64Max;
  }
  int64_t reference_bytes_per_row(std::string_view /*tensor*/) const override { return 0; }
  void reconcile(const reference::Outcome& /*outcome*/,
                 MemoryComparison& /*comparison*/) const override {}
  std::vector<Range> allowed_races(const Binding& /*binding*/) const override { return {}; }
  ByName<Integers> spare_rows(const Case& /*call*/) const override { return {}; }

  ByName<TensorData> results(const Case& call) const override {
    const Sizes sizes = sizes_of_call(spec_, call);
    ByName<TensorData> results;
    for (const TensorSpec& tensor : spec_.tensors) {
      if (tensor.role != TensorSpec::Role::kOut || (tensor.is_optional && !call.has(tensor.name)))
        continue;
      results[tensor.name] =
          TensorData::without_values(dtype_in(spec_, tensor, call), shape_of(tensor, sizes));
    }
    return results;
  }

  Case generate(Draw& draw) const override {
    Case call = draw_call(spec_, draw_sizes(draw), draw);
    call.declared_op = this;
    if (draw.one_in(3)) add_results(call);
    for (auto& [name, value] : call.args) {
      auto* tensor = std::get_if<TensorData>(&value);
      if (tensor != nullptr && !tensor->shape.empty())
        *tensor = with_distinct_strides(std::move(*tensor), draw);
    }
    return call;
  }

  void corrupt_indices(Case& call, Draw& draw) const override {
    const std::vector<const TensorSpec*> tensors =
        tensors_in(call, [](const TensorSpec& tensor) { return !tensor.holds_data(); });
    if (tensors.empty()) return;
    corrupt_positions(spec_, *tensors[draw.below(std::ssize(tensors))], sizes_of_call(spec_, call),
                      call, draw);
  }

  void add_far_offsets(Case& call, int64_t address_space, Draw& draw) const override {
    add_results(call);
    const std::vector<const TensorSpec*> tensors =
        tensors_in(call, [](const TensorSpec& tensor) { return !tensor.axes.empty(); });
    if (!tensors.empty())
      stretch(call, {tensors[draw.below(std::ssize(tensors))]->name}, address_space, draw);
  }

  std::vector<Dimension> dimensions(const Case& /*call*/) const override {
    return structure_.dimensions();
  }

  // A size such as `half` is in no shape itself, and changes several axes at once.
  std::vector<Case> simpler_calls(const Case& call) const override {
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
        if (std::optional<Case> cut = cut_to(spec_, call, smaller))
          calls.push_back(*std::move(cut));
      }
    }
    return calls;
  }

  Work work(const Case& call) const override { return {.device_bytes = bytes_moved(spec_, call)}; }

  std::vector<std::string_view> hidden_size_names() const override {
    std::vector<std::string_view> names;
    for (const SizeSpec& size : spec_.sizes) {
      if (is_identifier(size.name)) names.push_back(size.name);
    }
    for (const TensorSpec& tensor : spec_.tensors) {
      if (has_request_lengths(tensor)) names.push_back(tensor.name);
    }
    return names;
  }

  NamedSizes hidden_sizes(const Case& call) const override {
    NamedSizes found;
    for (const auto& [name, value] : sizes_of_call(spec_, call))
      found.emplace_back(spec_.find_size(name)->name, value);
    for (const TensorSpec* tensor : tensors_in(call, has_request_lengths)) {
      const TensorData& data = call.tensor(tensor->name);
      if (is_float(data.dtype) || !data.has_values) continue;
      for (const int64_t length : request_lengths(*tensor, data))
        found.emplace_back(tensor->name, length);
    }
    return found;
  }

  std::vector<std::pair<std::string_view, bool>> documented_errors() const override {
    std::vector<std::pair<std::string_view, bool>> errors;
    errors.reserve(spec_.rules.size());
    for (const OwnRule& rule : spec_.rules)
      errors.emplace_back(rule.name, rule.message.has_value());
    return errors;
  }

  std::string why_no_call_fits(const Bounds& bounds) const override {
    for (const TensorSpec& tensor : spec_.tensors) {
      const auto is_taken = [&](DType dtype) { return bounds.takes(dtype); };
      if (tensor.dtypes.size() > 1 && std::ranges::none_of(tensor.dtypes, is_taken))
        return fmt::format("it takes none of the dtypes of {}", tensor.name);
    }
    for (const RealSpec& real : spec_.reals) {
      if (!bounds.reals.contains(real.name)) continue;
      const auto [low, high] = bounds.reals.at(real.name);
      const auto is_taken = [&](double value) { return value >= low && value <= high; };
      if (low > real.high || high < real.low ||
          (!real.listed.empty() && std::ranges::none_of(real.listed, is_taken)))
        return fmt::format("it takes none of the values of {}", real.name);
    }
    return SizeSearch(spec_, &bounds).obstacle();
  }

  void check_arguments(const NamedCall& call) const override {
    require_valid(case_of(*this, call, Values::kNone));
  }
  void check(const Binding& binding) const override { check_arguments(BoundCall(binding).named()); }

  bool has_bad_data(const Binding& binding) const override {
    const Case call = case_of(*this, BoundCall(binding).named(), Values::kOfIntegers);
    return holds_bad_data(spec_, sizes_of_call(spec_, call), call, /*reads_floats=*/false);
  }

  void run_reference(const NamedCall& named, Invocation& invocation) const override {
    check_arguments(named);
    invocation.outcome = oracle_.run(case_of(*this, named, Values::kOfInputs), named);
  }

 private:
  static bool has_request_lengths(const TensorSpec& tensor) {
    return tensor.role == TensorSpec::Role::kOffsets || tensor.role == TensorSpec::Role::kLengths;
  }

  std::vector<const TensorSpec*> tensors_in(const Case& call, const auto& is_wanted) const {
    std::vector<const TensorSpec*> tensors;
    for (const TensorSpec& tensor : spec_.tensors) {
      if (call.has(tensor.name) && is_wanted(tensor)) tensors.push_back(&tensor);
    }
    return tensors;
  }

  void require_valid(const Case& call) const {
    if (const std::optional<Error> error = rules_.find_error(call)) throw Error(*error);
  }

  Sizes draw_sizes(Draw& draw) const {
    const SizeSearch search(spec_, draw.bounds());
    std::optional<Sizes> sizes = search.draw_sizes(draw);
    if (!sizes) {
      // The declaration was accepted because this very search succeeds.
      Draw first(0, Scale::kTiny);
      return SizeSearch(spec_, nullptr).draw_sizes(first).value();
    }
    if (spec_.rules.empty() || !draw.one_in(6)) return *sizes;
    const OwnRule& rule = spec_.rules[draw.below(std::ssize(spec_.rules))];
    const std::optional<Sizes> edge = search.at_boundary(*sizes, rule, /*is_broken=*/false, draw);
    return edge && can_afford(search.cost(*edge), draw) ? *edge : *sizes;
  }

  const Spec spec_;
  const SpecStructure structure_;
  const DeclaredRules rules_;
  const DeclaredOracle oracle_;
};

std::mutex& declaring() {
  static std::mutex mutex;
  return mutex;
}

}  // namespace

const Op& declared_op(std::string_view json) {
  // They are never destroyed, since a thread may still use one while the process exits.
  static auto* const known = new ByName<std::unique_ptr<const Op>>();
  const std::lock_guard lock(declaring());
  if (const auto found = known->find(json); found != known->end()) return *found->second;
  auto op = std::make_unique<DeclaredOp>(Spec::read(JsonNode::parse(json)), nullptr);
  workloads_of(*op);  // A mistake in one is told now, and not only when it is timed.
  if (const Op* other = find_op(op->name()); other != nullptr && other->declaration().empty())
    throw support::FileError(
        fmt::format("{} is a built-in op, so choose another name", op->name()));
  return *known->try_emplace(std::string(op->declaration()), std::move(op)).first->second;
}

const Op& register_declared_op(std::string_view json,
                               std::unique_ptr<const UserReference> reference) {
  const Spec& spec = *spec_of(declared_op(json));
  const std::lock_guard lock(declaring());
  if (const Op* registered = find_op(spec.name)) {
    if (registered->declaration() == spec.json) return *registered;
    throw support::FileError(fmt::format("there are two different declarations of {}", spec.name));
  }
  register_op(std::make_unique<DeclaredOp>(spec, std::move(reference)));
  return require_op(spec.name);
}

const Spec* spec_of(const Op& op) {
  const auto* declared = dynamic_cast<const DeclaredOp*>(&op);
  return declared != nullptr ? &declared->spec() : nullptr;
}

}  // namespace kvassay::harness
