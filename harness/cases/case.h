// Defines a case, which is one call of one op with all of its values. Replay, the fuzzer and the
// corpus all use this type.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/error.h"
#include "harness/cases/tensor_data.h"

namespace kvassay::harness {

class Op;

template <class T>
using ByName = std::map<std::string, T, std::less<>>;

using Argument = std::variant<TensorData, int64_t, bool, double, Integers>;

// The key of a member of a list argument's item, such as "sources[0].tensor".
std::string item_key(std::string_view list, int64_t index, std::string_view member);

struct ExpectedError {
  bool operator==(const ExpectedError&) const = default;

  std::optional<ErrorKind> kind;
  std::optional<std::string> message;
  std::optional<std::string> rule;
};

struct Expectation {
  bool operator==(const Expectation&) const = default;

  std::optional<ExpectedError> error;
  bool bad_data = false;
  ByName<TensorData> tensors;
  bool is_blank = false;  // The file has "expect": {}, which states nothing that could be checked.
};

// The circumstances in which a call is made. None of them may change a result.
struct Conditions {
  static constexpr int64_t kStreams = 4;

  bool operator==(const Conditions&) const = default;

  uint64_t schedule_seed = 0;   // Seeds the emulator's order of threads and blocks.
  int64_t multiprocessors = 2;  // How many multiprocessors the emulated GPU has.
  std::string variant;          // If not empty, this kernel variant is forced.
  bool graph = false;           // The call is captured in a CUDA graph, and launched from that.
  bool without_status = false;
  // Set for a valid call that is too large to run whole. The emulator then runs only a few blocks
  // of each grid, including the first and the last. Everything is checked except the outputs'
  // values.
  bool sampled = false;
  int64_t memory_budget = int64_t{1} << 30;  // The bytes that an op may allocate.
  int64_t stream = 0;
  // The kernel sees `far_lead` slices of zeros in front of the call's own data, along the axis
  // `far_axis`. See harness/memory/layout.h.
  std::string far_axis = {};
  int64_t far_lead = 0;
  // Not saved in case files. Calls that share a nonzero id replay the same captured graph.
  uint64_t graph_id = 0;
  // Not saved in case files. Marks a variation of a call that is known to fail, on which no verdict
  // depends. To save time, a result that is far outside its bounds then fails before the bounds are
  // final.
  bool is_experiment = false;
};

struct Case {
  bool has(std::string_view name) const { return args.contains(name); }
  void set(std::string_view name, Argument value);
  void erase(std::string_view name);

  // These throw if the argument is absent or of another type.
  TensorData& tensor(std::string_view name);
  const TensorData& tensor(std::string_view name) const;
  int64_t integer(std::string_view name) const;
  bool flag(std::string_view name) const;

  int64_t item_count(std::string_view list) const;
  int64_t bytes() const;  // The total size of the values of the case's tensors.

  bool operator==(const Case&) const = default;

  std::string op;
  std::string note;
  ByName<Argument> args;              // An absent optional argument has no entry.
  std::optional<Expectation> expect;  // If unset, agreeing with the reference is enough.
  Conditions conditions;
  // The calls of a sequence. A sequence sets no other member except `note`.
  std::vector<Case> calls = {};
  // Set if a user has declared the op. The name alone cannot identify such an op where its plug-in
  // is not loaded.
  const Op* declared_op = nullptr;
};

}  // namespace kvassay::harness
