// Declares Op, the interface through which the harness knows an op. A program registers its ops
// when it starts.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <memory>

#include "core/arithmetic.h"
#include "harness/cases/case.h"
#include "harness/specs/dimension.h"
#include "harness/specs/large_call_plan.h"
#include "harness/specs/pools.h"

namespace kvassay {
struct NamedCall;
struct Rule;
struct Traits;
}  // namespace kvassay
namespace kvassay::reference {
struct Outcome;
}

namespace kvassay::harness {

class Binding;
class MemoryComparison;
class Draw;
struct Bounds;
struct Breaker;
struct Invocation;
struct Parameter;
struct Work;

// The argument in which an op reports bad data. The harness supplies it unless a case does.
inline constexpr std::string_view kStatus = "status";

// Sizes with their values. A name may repeat, as a request's length does for each request.
using NamedSizes = std::vector<std::pair<std::string_view, int64_t>>;

class Op {
 public:
  virtual ~Op() = default;

  virtual std::string_view name() const = 0;
  virtual std::string_view summary() const = 0;
  virtual const std::vector<Parameter>& parameters() const = 0;
  // The JSON of the op's spec, if a user has declared the op. It is empty for a built-in op.
  virtual std::string_view declaration() const { return {}; }
  // The names of the tensors that the op allocates and returns.
  virtual std::vector<std::string_view> returned() const { return {}; }
  // The dtypes and shapes of the results that the harness must provide, whether or not the call is
  // valid.
  virtual ByName<TensorData> results(const Case& call) const = 0;
  // Whether the call can be captured in a CUDA graph. It cannot if our kernel allocates or waits.
  virtual bool can_capture(const Case& /*call*/) const { return true; }
  virtual const std::vector<Rule>& rules() const = 0;
  virtual const std::vector<Breaker>& breakers() const = 0;
  // The names of the kernel variants that a case can force.
  virtual std::vector<std::string_view> variants() const { return {}; }
  virtual int fuzz_weight() const = 0;  // The op's relative share of the fuzzer's valid calls.

  // The names of further sizes that a kernel's `limits` can restrict, besides the op's scalars and
  // the named axes of its tensors.
  virtual std::vector<std::string_view> hidden_size_names() const { return {}; }
  // Returns the values of those sizes in a call. The call may be invalid.
  virtual NamedSizes hidden_sizes(const Case& /*call*/) const { return {}; }
  // Whether a tensor may hold any values. That is false for a result, and for an input whose range
  // the user has declared and so wants tested in full.
  virtual bool has_free_values(std::string_view tensor) const;
  // Says why no valid call fits a kernel's bounds. Returns an empty string if one does, or if the
  // op cannot tell.
  virtual std::string why_no_call_fits(const Bounds& /*bounds*/) const { return {}; }
  // The rules whose errors a kernel must raise unless it says otherwise. Each comes with a flag
  // that says whether the message must match too.
  virtual std::vector<std::pair<std::string_view, bool>> documented_errors() const { return {}; }

  virtual Case generate(Draw& draw) const = 0;  // A valid call.
  // Puts a value at or past the edge of what is valid into a device tensor of a valid call.
  virtual void corrupt_indices(Case& /*call*/, Draw& /*draw*/) const {}
  // Moves a valid call's data to offsets that do not fit 32 bits, in sparse tensors.
  virtual void add_far_offsets(Case& /*call*/, int64_t /*address_space*/, Draw& /*draw*/) const {}
  // Returns a valid call with a count that does not fit 32 bits, which has to be sampled. Not every
  // op has such a call.
  virtual std::optional<Case> giant(Draw& /*draw*/) const { return std::nullopt; }
  // How many different large calls of this kind the op has. See LargeCallPlan::lane.
  virtual int lanes(LargeCallPlan::Kind /*kind*/) const { return 0; }
  // Returns a valid call for the plan, or nothing if the op or the kernel's bounds allow none.
  virtual std::optional<Case> large_call(const LargeCallPlan& /*plan*/, const FarRoom& /*room*/,
                                         Draw& /*draw*/) const {
    return std::nullopt;
  }
  // A call with the same shapes and layouts as this valid one, but other scalars and values.
  virtual std::optional<Case> repeated(const Case& /*call*/, Draw& /*draw*/) const {
    return std::nullopt;
  }
  // If the axis can have a far lead, returns the tensors that have it and the indices that point
  // into it.
  virtual std::optional<Dimension> far_dimension(std::string_view /*axis*/) const {
    return std::nullopt;
  }

  // These two are for the shrinker. The first gives the dimensions that it can cut, and the second
  // gives simpler calls that no cut would produce.
  virtual std::vector<Dimension> dimensions(const Case& call) const = 0;
  virtual std::vector<Case> simpler_calls(const Case& /*call*/) const { return {}; }

  // The least work that a kernel must do for a valid call.
  virtual Work work(const Case& call) const = 0;

  // The rows of a pool that the call names; see pools.h. It must be safe on an invalid call.
  virtual PoolRows pool_rows(const Case& /*call*/, const std::string& /*pool*/) const { return {}; }
  // An upper bound on the rows that the call uses of a tensor that is not a pool.
  virtual int64_t most_rows_used(const Case& /*call*/, std::string_view /*tensor*/) const {
    return kInt64Max;
  }
  // The scratch memory that the reference takes for each row that it uses of this tensor.
  virtual int64_t reference_bytes_per_row(std::string_view /*tensor*/) const { return 0; }

  // These throw the Error of the first rule that the call breaks. check_arguments() reads no
  // tensor's values, so it skips the rules that depend on them.
  virtual void check_arguments(const NamedCall& call) const = 0;
  virtual void check(const Binding& binding) const = 0;
  // Detects bad data without running the reference, and without reading any float. It is called
  // only for an op with float results, on a call that breaks no rule.
  virtual bool has_bad_data(const Binding& binding) const = 0;
  virtual void run_reference(const NamedCall& call, Invocation& invocation) const = 0;
  // Where the op allows several results, checks that the backend's is one of them, and accepts it.
  virtual void reconcile(const reference::Outcome& /*outcome*/,
                         MemoryComparison& /*comparison*/) const {}
  // The addresses at which the contract lets a valid call's threads race.
  virtual std::vector<Range> allowed_races(const Binding& /*binding*/) const { return {}; }
  // For each input, the rows that no index of the call points to. A kernel must not read them, even
  // on bad data.
  virtual ByName<Integers> spare_rows(const Case& /*call*/) const { return {}; }

  const Parameter* find_parameter(std::string_view key) const;
  Traits traits_of(std::string_view key) const;
  // Visits the arguments that `call` has, in the order of the parameters.
  void for_each_argument(
      const Case& call,
      const std::function<void(const std::string& key, const Parameter&)>& visit) const;
};

inline constexpr size_t kMaxOps = 128;

// Makes an op known to the whole process. Other threads may use the ops meanwhile, but may not
// register one. A declared op displaces a built-in op of its name, so that a new release cannot
// take a user's name away. Throws std::invalid_argument for any other clash, or if there are too
// many.
void register_op(std::unique_ptr<const Op> op);

std::span<const Op* const> all_ops();  // In the order of their registration.
std::vector<std::string_view> op_names();
const Op* find_op(std::string_view name);
// Throws std::invalid_argument if there is no such op.
const Op& require_op(std::string_view name);
const Op* find_displaced_op(std::string_view name);
// Also finds a built-in op that a declared op has displaced.
const Op& require_built_in_op(std::string_view name);
inline const Op& op_of(const Case& call) {
  return call.declared_op != nullptr ? *call.declared_op : require_op(call.op);
}

}  // namespace kvassay::harness
