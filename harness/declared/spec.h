// A declared op as pure data. docs/declaring-an-op.md explains each word, and gives the JSON.
#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "harness/declared/expression.h"
#include "harness/specs/allowed.h"
#include "harness/specs/parameter.h"

namespace kvassay::harness {

class JsonNode;

struct Tolerance {
  double at(double exact) const { return absolute + relative * std::abs(exact); }

  double relative = 0;
  double absolute = 0;
};

struct TensorSpec {
  enum class Role : uint8_t { kIn, kInOut, kOut, kIndex, kOffsets, kLengths, kPageTable };
  enum class Uniqueness : uint8_t { kNone, kWhole, kEachRow };

  bool is_written() const { return role == Role::kInOut || role == Role::kOut; }
  // Whether the harness provides it if a case does not.
  bool is_supplied() const { return role == Role::kOut && !is_optional; }
  bool holds_data() const { return role <= Role::kOut; }  // And not positions or counts.
  // Where its first axis of this name is.
  std::optional<size_t> dim_of(std::string_view axis) const;

  std::string name;
  Role role = Role::kIn;
  std::vector<std::string> axes = {};  // The names of sizes.
  std::vector<DType> dtypes = {};
  std::string dtype_of = {};  // The tensor that decides its dtype, which may be itself.
  std::optional<std::pair<Number, Number>> values = {};  // A closed range.
  bool is_optional = false;
  bool is_judged = false;  // A function of the user's judges it, in place of a comparison.
  std::optional<Tolerance> tolerance = {};

  // The size that an index or a page table points into, or at which offsets end.
  std::string into = {};
  Uniqueness uniqueness = Uniqueness::kNone;
  std::optional<int64_t> skip = {};
  std::optional<Expression> least = {};  // Of lengths.
  std::optional<Expression> most = {};
  std::string batch = {};  // Of offsets: the size that is one less than their number.
  std::string page = {};   // Of a page table: the size of a page.
  // Of offsets or lengths: the name by which a kernel limits each request's length.
  std::string limit_name = name;
  std::string lengths = {};  // Of a page table: the tensor with each request's length.
};

// The extent of an axis, a hidden size, or the value of an integer, flag or choice argument.
struct SizeSpec {
  std::string name;  // An axis such as "2*dim" is named by its formula.
  Allowed allowed = {};
  bool is_listed = false;  // The declaration gives `allowed`, and so a call can break that rule.
  std::optional<Expression> formula = {};
  std::optional<Parameter::Type> argument = {};  // If a call holds it as an argument.
  // It is an argument only because the shapes of the inputs do not tell it.
  bool is_implied = false;
  bool is_in_a_shape = false;
  bool is_in_a_last_axis = false;  // Of a tensor of data, or of a page table.
  std::vector<std::string> choices = {};
  std::optional<int64_t> first_choice = {};  // Of a Choice. A workload takes it.
};

struct RealSpec {
  bool allows(double value) const;

  std::string name;
  double low = 0;
  double high = 0;
  std::vector<double> listed = {};  // If it is not empty, only these values are allowed.
};

// A condition on sizes that every valid call meets.
struct Constraint {
  Expression holds;
  std::string source;  // The argument or the rule that it comes from.
};

// An error that the user's kernel documents.
struct OwnRule {
  std::string name;
  Expression holds;
  ErrorKind kind = ErrorKind::kValueError;
  std::optional<std::string> message = {};  // With sizes in braces.
};

struct Spec {
  // Throws FileError, which names the argument and the cause.
  static Spec read(const JsonNode& root);

  const TensorSpec* find_tensor(std::string_view key) const;
  const SizeSpec* find_size(std::string_view key) const;
  // The sizes without a formula on which the expression depends.
  std::vector<std::string> free_sizes_of(const Expression& expression) const;
  bool depends_on(std::string_view axis, std::string_view size) const;
  // Requests that shared a page would race if the op wrote to it.
  bool may_share_pages(const TensorSpec& table) const;

  std::string json;  // Equal for equal declarations.
  std::string name;
  std::string summary;
  std::vector<std::string> arguments;  // The declared names, in order.
  std::vector<TensorSpec> tensors;
  std::vector<SizeSpec> sizes;  // A formula uses only the sizes before it.
  std::vector<RealSpec> reals;
  std::vector<OwnRule> rules;
  std::vector<Constraint> constraints;  // With those of `rules`.
  ByName<Sizes> workloads;
  // What a built-in op's reference computes, counted in values that take as long to read.
  std::optional<Expression> work;
};

}  // namespace kvassay::harness
