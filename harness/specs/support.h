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
  // Where a kernel says nothing, it is given such calls, and must get them right or refuse them.
  enum class Promise : uint8_t { kUnstated, kNo, kYes };
  enum class Strides : uint8_t { kUnstated, kContiguous, kRows, kAny };
  enum class BadData : uint8_t { kSkip, kSurvives, kFlags };
  enum class Errors : uint8_t { kSkip, kSurvives, kAny, kKind, kExact };

  // Something about a call that the kernel has neither promised nor ruled out.
  struct Liberty {
    std::string_view what;       // Such as "strided tensors".
    std::string_view in_python;  // The keyword that would rule it out.
    std::string_view in_json;
    std::string_view usual_cause = {};  // Of a fault that needs it, in a sentence.
  };

  // Throws FileError, which names the key.
  static Support parse(const Op& op, std::string_view json, std::string_view runs_on);

  // The call without the conditions and hints that the kernel cannot be given.
  Case adapted(Case call) const;

  // Why the kernel does not take a call, apart from what breaks `rule`, if that is not empty.
  std::optional<std::string> objection(const Case& call, std::string_view rule) const;
  // Those of its tensors come first.
  std::vector<Liberty> liberties_of(const Case& call) const;
  std::optional<Liberty> liberty_of(std::string_view name, const TensorData& tensor) const;
  bool takes(std::string_view argument) const;
  bool takes_layout(std::string_view name, const TensorData& tensor) const;
  Strides strides_of(std::string_view tensor) const;
  Errors errors_of(std::string_view rule) const;

  // Equal for the calls that one compiled kernel is taken to serve.
  std::string specialisation(const Case& call) const;
  bool keeps_to_compiled_values(const Case& call) const;

  const Op* op = nullptr;
  Bounds accepted = {};  // From the plug-in's `limits` and `dtypes`.
  Bounds fuzzed = {};    // The same, narrowed to a few values where a new one means compiling.
  std::vector<std::string> recompiles = {};
  std::vector<std::string> without = {};
  // Patterns with wildcards, of which the longest that matches counts.
  std::vector<std::pair<std::string, Strides>> strides = {};
  std::vector<std::pair<std::string, Errors>> errors = {};
  std::optional<int64_t> alignment = {};
  BadData bad_data = BadData::kSkip;
  Promise far_offsets = Promise::kUnstated;
  Promise streams = Promise::kUnstated;
  Promise graphs = Promise::kUnstated;
  bool extremes = false;  // Its results count on input that no model has. See has_extreme_input().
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
