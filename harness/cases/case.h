// One call of one op: what replay, the fuzzer and the corpus all pass around.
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

// How the call is made. None of it may change a result.
struct Conditions {
  static constexpr int64_t kStreams = 4;

  bool operator==(const Conditions&) const = default;

  uint64_t schedule_seed = 0;   // The emulator's order of threads and blocks.
  int64_t multiprocessors = 2;  // The emulator's size.
  std::string variant;          // A forced kernel.
  bool graph = false;           // Captured in a CUDA graph, and launched from that.
  bool without_status = false;
  // For a valid call that is too large to run whole. The emulator runs a few blocks of each grid,
  // the first and the last among them, and all is judged but the outputs' values.
  bool sampled = false;
  int64_t memory_budget = int64_t{1} << 30;  // What an op that allocates may have.
  int64_t stream = 0;
  // The kernel sees this many slices of zeros in front of the call's own, along the named axis.
  // harness/memory/layout.h explains it.
  std::string far_axis = {};
  int64_t far_lead = 0;
  uint64_t graph_id = 0;  // In no file. Calls with one id other than 0 replay one graph.
  // In no file. The call only varies one that is known to fail, and no verdict rests on it. So a
  // result that is far out of its bounds fails before those are final.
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
  int64_t bytes() const;  // Of its tensors' values.

  bool operator==(const Case&) const = default;

  std::string op;
  std::string note;
  ByName<Argument> args;              // An absent optional argument has no entry.
  std::optional<Expectation> expect;  // If unset, agreeing with the reference is enough.
  Conditions conditions;
  std::vector<Case> calls = {};  // Of a sequence, which has nothing else but a note.
  // Set if a user has declared the op. Without the plug-in, its name alone would mean nothing.
  const Op* declared_op = nullptr;
};

}  // namespace kvassay::harness
