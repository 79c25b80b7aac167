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
  // Whether the harness allocates this tensor if a case leaves it out.
  bool is_supplied() const { return role == Role::kOut && !is_optional; }
  // Whether the tensor holds data, as opposed to positions or counts.
  bool holds_data() const { return role <= Role::kOut; }
  // The index of the tensor's first dimension that has this axis name.
  std::optional<size_t> dim_of(std::string_view axis) const;

  std::string name;
  Role role = Role::kIn;
  std::vector<std::string> axes = {};  // The names of sizes.
  std::vector<DType> dtypes = {};
  // The name of the tensor that decides this one's dtype, which may be its own name.
  std::string dtype_of = {};
  std::optional<std::pair<Number, Number>> values = {};  // A closed range.
  bool is_optional = false;
  bool is_judged = false;  // A function of the user's checks this result, instead of a comparison.
  std::optional<Tolerance> tolerance = {};

  // The size that an index or a page table points into, or at which offsets end.
  std::string into = {};
  Uniqueness uniqueness = Uniqueness::kNone;
  std::optional<int64_t> skip = {};
  std::optional<Expression> least = {};  // For lengths: the least and the largest allowed length.
  std::optional<Expression> most = {};
  // For offsets: the size that counts the requests, which is one less than the number of offsets.
  std::string batch = {};
  std::string page = {};  // For a page table: the size that gives the number of slots in a page.
  // For offsets or lengths: the name under which a kernel's `limits` restrict each request's
  // length.
  std::string limit_name = name;
  std::string lengths = {};  // For a page table: the tensor that holds each request's length.
};

// The extent of an axis, a hidden size, or the value of an integer, flag or choice argument.
struct SizeSpec {
  std::string name;  // An axis such as "2*dim" is named by its formula.
  Allowed allowed = {};
  // The declaration states `allowed`, so a call with another value breaks a rule.
  bool is_listed = false;
  std::optional<Expression> formula = {};
  std::optional<Parameter::Type> argument = {};  // Set if calls pass this size as an argument.
  // The size is an argument only because the inputs' shapes do not determine it.
  bool is_implied = false;
  bool is_in_a_shape = false;
  // The size is in the last axis of a data tensor or of a page table.
  bool is_in_a_last_axis = false;
  std::vector<std::string> choices = {};
  // For a Choice: its first declared value, which workloads use.
  std::optional<int64_t> first_choice = {};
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
  std::optional<std::string> message = {};  // The message may name sizes in braces.
};

struct Spec {
  // Throws FileError, which names the argument and the cause.
  static Spec read(const JsonNode& root);

  const TensorSpec* find_tensor(std::string_view key) const;
  const SizeSpec* find_size(std::string_view key) const;
  // The sizes without a formula on which the expression depends.
  std::vector<std::string> free_sizes_of(const Expression& expression) const;
  bool depends_on(std::string_view axis, std::string_view size) const;
  // Whether two requests may use the same page. They may not if the op writes to pages, since they
  // would race.
  bool may_share_pages(const TensorSpec& table) const;

  // The declaration in a canonical form, so that equal declarations have equal text.
  std::string json;
  std::string name;
  std::string summary;
  std::vector<std::string> arguments;  // The declared names, in order.
  std::vector<TensorSpec> tensors;
  std::vector<SizeSpec> sizes;  // A formula uses only the sizes before it.
  std::vector<RealSpec> reals;
  std::vector<OwnRule> rules;
  std::vector<Constraint> constraints;  // These include the conditions of `rules`.
  ByName<Sizes> workloads;
  // For a built-in op: the cost of the reference's arithmetic, as the number of values that would
  // take as long to read.
  std::optional<Expression> work;
};

}  // namespace kvassay::harness
