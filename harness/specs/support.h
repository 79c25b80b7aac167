// What a plug-in's kernel promises of an op's contract. docs/plugins.md gives the JSON.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "harness/specs/allowed.h"
#include "harness/specs/op.h"

namespace kvassay::harness {

struct Support {
  // If a promise is unstated, the kernel is still given such calls, and must either get them right
  // or refuse them.
  enum class Promise : uint8_t { kUnstated, kNo, kYes };
  enum class Strides : uint8_t { kUnstated, kContiguous, kRows, kAny };
  enum class BadData : uint8_t { kSkip, kSurvives, kFlags };
  enum class Errors : uint8_t { kSkip, kSurvives, kAny, kKind, kExact };

  // A feature of a call that the kernel has neither promised to support nor ruled out.
  struct Liberty {
    std::string_view what;       // Such as "strided tensors".
    std::string_view in_python;  // The keyword that would rule it out.
    std::string_view in_json;
    // A sentence on the usual cause of a fault that needs this feature.
    std::string_view usual_cause = {};
  };

  // Throws FileError, which names the key.
  static Support parse(const Op& op, std::string_view json, std::string_view runs_on);

  // Returns the call without the conditions and hints that the kernel cannot be given.
  Case adapted(Case call) const;

  // Says why the kernel does not support a call, or returns nothing if it does. If `rule` is not
  // empty, whatever breaks that rule is ignored.
  std::optional<std::string> objection(const Case& call, std::string_view rule) const;
  // Returns the call's liberties, starting with those of its tensors.
  std::vector<Liberty> liberties_of(const Case& call) const;
  std::optional<Liberty> liberty_of(std::string_view name, const TensorData& tensor) const;
  bool takes(std::string_view argument) const;
  bool takes_layout(std::string_view name, const TensorData& tensor) const;
  Strides strides_of(std::string_view tensor) const;
  Errors errors_of(std::string_view rule) const;

  // Returns a key that is equal for calls that are assumed to share one compiled kernel.
  std::string specialisation(const Case& call) const;
  bool keeps_to_compiled_values(const Case& call) const;

  const Op* op = nullptr;
  Bounds accepted = {};  // From the plug-in's `limits` and `dtypes`.
  // Like `accepted`, but narrowed to a few values where each new value means compiling.
  Bounds fuzzed = {};
  std::vector<std::string> recompiles = {};
  std::vector<std::string> without = {};
  // Each entry has a pattern with wildcards. The longest pattern that matches applies.
  std::vector<std::pair<std::string, Strides>> strides = {};
  std::vector<std::pair<std::string, Errors>> errors = {};
  std::optional<int64_t> alignment = {};
  BadData bad_data = BadData::kSkip;
  Promise far_offsets = Promise::kUnstated;
  Promise streams = Promise::kUnstated;
  Promise graphs = Promise::kUnstated;
  // The kernel's results are checked even on extreme input. See has_extreme_input().
  bool extremes = false;
  bool keeps_non_finite = false;  // Where the exact result is not finite, neither is the kernel's.
  bool refusal_may_write = false;
  bool sglang_limits = false;
  double compile_time = 0;
  bool tells_devices_apart = true;
};

// Whether a float among the call's inputs is finite, and beyond 2^16 or the largest of its dtype.
bool has_extreme_input(const Case& call);

using Supports = ByName<Support>;  // By op.

// Whether a plug-in can restrict the parameter's values, as it can any integer, flag or choice.
bool is_scalar(const Parameter& parameter);
int64_t scalar_of(const Case& call, std::string_view key, const Parameter& parameter);

// Each size and integer scalar that a call has, with its value. An absent scalar has its default.
NamedSizes sizes_of(const Op& op, const Case& call);
std::vector<std::string_view> size_names(const Op& op);

}  // namespace kvassay::harness
