// A breaker changes a valid call so that a given rule is the first one that it breaks, and states
// the expected error. A hand-written breaker shares no code with the rules in core/, because it is
// there to test them.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "harness/cases/case.h"
#include "harness/generation/draw.h"

namespace kvassay::harness {

class Op;

// The expected error's message, or nothing if the breaker cannot make this call break its rule.
using Message = std::optional<std::string>;

struct Breaker {
  std::string rule;
  ErrorKind kind;
  std::function<Message(Case&, Draw&)> apply;
};

class Breakers {
 public:
  explicit Breakers(std::string_view op) : op_(op) {}

  const std::string& op() const { return op_; }

  // `name` is "{argument}.{check}".
  void add(std::string_view name, std::function<Message(Case&, Draw&)> apply,
           ErrorKind kind = ErrorKind::kValueError) {
    breakers_.push_back({op_ + "." + std::string(name), kind, std::move(apply)});
  }

  std::vector<Breaker> take() { return std::move(breakers_); }

 private:
  std::string op_;
  std::vector<Breaker> breakers_;
};

// Generates a call that breaks the breaker's rule, and that expects the rule's error.
Case generate_refused(const Op& op, const Breaker& breaker, Draw& draw);

std::string python_tuple(const Integers& values);
std::string torch_name(DType dtype);

}  // namespace kvassay::harness
