#include "harness/declared/declared_op.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "core/arithmetic.h"
#include "harness/declared/bytes_moved.h"
#include "harness/declared/call_generator.h"
#include "harness/declared/call_sizes.h"
#include "harness/declared/declared_oracle.h"
#include "harness/declared/declared_rules.h"
#include "harness/declared/declared_workloads.h"
#include "harness/declared/positions.h"
#include "harness/declared/size_search.h"
#include "harness/declared/spec_op.h"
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

class DeclaredOp : public SpecOp {
 public:
  DeclaredOp(Spec spec, std::unique_ptr<const UserReference> reference)
      : SpecOp(std::move(spec)), oracle_(this->spec(), std::move(reference)) {}

  std::string_view name() const override { return spec().name; }
  std::string_view summary() const override { return spec().summary; }
  std::string_view declaration() const override { return spec().json; }
  const std::vector<Parameter>& parameters() const override { return structure_.parameters(); }
  const std::vector<Rule>& rules() const override { return rules_.rules(); }
  const std::vector<Breaker>& breakers() const override { return rules_.breakers(); }

  int fuzz_weight() const override { return 20; }

  bool has_free_values(std::string_view tensor) const override {
    const TensorSpec* declared = spec().find_tensor(tensor);
    return declared != nullptr && declared->role != TensorSpec::Role::kOut && !declared->values;
  }

  ByName<TensorData> results(const Case& call) const override {
    const Sizes sizes = sizes_of_call(spec(), call);
    ByName<TensorData> results;
    for (const TensorSpec& tensor : spec().tensors) {
      if (tensor.role != TensorSpec::Role::kOut || (tensor.is_optional && !call.has(tensor.name)))
        continue;
      results[tensor.name] =
          TensorData::without_values(dtype_in(spec(), tensor, call), shape_of(tensor, sizes));
    }
    return results;
  }

  std::vector<Dimension> dimensions(const Case& /*call*/) const override {
    return structure_.dimensions();
  }

  Work work(const Case& call) const override {
    return {.device_bytes = bytes_moved(spec(), call, oracle_.reference())};
  }

  std::vector<std::string_view> hidden_size_names() const override {
    std::vector<std::string_view> names;
    for (const SizeSpec& size : spec().sizes) {
      if (is_identifier(size.name)) names.push_back(size.name);
    }
    for (const TensorSpec& tensor : spec().tensors) {
      if (has_request_lengths(tensor)) names.push_back(tensor.name);
    }
    return names;
  }

  NamedSizes hidden_sizes(const Case& call) const override {
    NamedSizes found;
    for (const auto& [name, value] : sizes_of_call(spec(), call))
      found.emplace_back(spec().find_size(name)->name, value);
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
    errors.reserve(spec().rules.size());
    for (const OwnRule& rule : spec().rules)
      errors.emplace_back(rule.name, rule.message.has_value());
    return errors;
  }

  std::string why_no_call_fits(const Bounds& bounds) const override {
    for (const TensorSpec& tensor : spec().tensors) {
      const auto is_taken = [&](DType dtype) { return bounds.takes(dtype); };
      if (tensor.dtypes.size() > 1 && std::ranges::none_of(tensor.dtypes, is_taken))
        return fmt::format("it takes none of the dtypes of {}", tensor.name);
    }
    for (const RealSpec& real : spec().reals) {
      if (!bounds.reals.contains(real.name)) continue;
      const auto [low, high] = bounds.reals.at(real.name);
      const auto is_taken = [&](double value) { return value >= low && value <= high; };
      if (low > real.high || high < real.low ||
          (!real.listed.empty() && std::ranges::none_of(real.listed, is_taken)))
        return fmt::format("it takes none of the values of {}", real.name);
    }
    return SizeSearch(spec(), &bounds).obstacle();
  }

  void check_arguments(const NamedCall& call) const override {
    require_valid(case_of(*this, call, Values::kNone));
  }
  void check(const Binding& binding) const override { check_arguments(BoundCall(binding).named()); }

  bool has_bad_data(const Binding& binding) const override {
    const Case call = case_of(*this, BoundCall(binding).named(), Values::kOfIntegers);
    return holds_bad_data(spec(), sizes_of_call(spec(), call), call, /*reads_floats=*/false);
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
    for (const TensorSpec& tensor : spec().tensors) {
      if (call.has(tensor.name) && is_wanted(tensor)) tensors.push_back(&tensor);
    }
    return tensors;
  }

  void require_valid(const Case& call) const {
    if (const std::optional<Error> error = rules_.find_error(call)) throw Error(*error);
  }

  const SpecStructure structure_{spec()};
  const DeclaredRules rules_{spec()};
  const DeclaredOracle oracle_;
};

std::mutex& declaring() {
  static std::mutex mutex;
  return mutex;
}

}  // namespace

const Op& declared_op(std::string_view json) {
  // The ops are never destroyed, since a thread may still use one while the process exits. Each is
  // stored under the text that was given, and under its canonical form.
  static auto* const known = new ByName<std::shared_ptr<const Op>>();
  const std::lock_guard lock(declaring());
  if (const auto found = known->find(json); found != known->end()) return *found->second;
  auto op = std::make_shared<DeclaredOp>(satisfiable(Spec::read(JsonNode::parse(json))), nullptr);
  workloads_of(*op);  // Reports a mistake in a workload now, instead of when it is timed.
  const auto canonical = known->try_emplace(std::string(op->declaration()), op).first;
  return *known->try_emplace(std::string(json), canonical->second).first->second;
}

const Op& register_declared_op(std::string_view json,
                               std::unique_ptr<const UserReference> reference) {
  const Spec& spec = *spec_of(declared_op(json));
  const std::lock_guard lock(declaring());
  if (const Op* registered = find_op(spec.name); registered && !registered->declaration().empty()) {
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
