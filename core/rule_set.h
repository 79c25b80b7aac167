// An op's rules as an ordered table, so that checking a call and listing the rules cannot disagree.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/message.h"
#include "core/rules.h"

namespace kvassay {

// Empty if the rule holds. Otherwise it has the values for the message's placeholders, in order.
using Breach = std::optional<std::vector<std::string>>;

template <class... Values>
Breach broken_if(bool broken, const Values&... values) {
  if (!broken) [[likely]] {
    return std::nullopt;
  }
  return std::vector<std::string>{to_text(values)...};
}

// Refers to the arguments of any op, so that the code which all ops share is compiled only once.
class AnyArgs {
 public:
  template <class Args>
  AnyArgs(const Args& args) : address_(&args) {}

  // `Args` must be the type from which this object was made.
  template <class Args>
  const Args& as() const {
    return *static_cast<const Args*>(address_);
  }

 private:
  const void* address_;
};

class RuleSet {
 public:
  using Count = std::function<size_t(AnyArgs)>;
  using Test = std::function<Breach(AnyArgs, size_t item)>;

  explicit RuleSet(std::string op);

  // Lists a rule that check() cannot test, and that the op itself raises with refuse().
  size_t declare(std::string_view name, std::string message,
                 ErrorKind kind = ErrorKind::kValueError);

  template <class... Values>
  [[noreturn]] void refuse(std::string_view name, const Values&... values) const {
    raise(rules_.at(index_of(name)), 0, {to_text(values)...});
  }

  const std::vector<Rule>& rules() const { return rules_; }

 protected:
  template <class Args>
  friend void check(const Args& args);

  // Throws the Error of the first broken rule. A call that breaks none allocates nothing.
  void check_any(AnyArgs args) const;

  // Appends a rule. `name` is "{argument}.{check}". A name may be added twice, to test one rule at
  // two points of the order.
  void append(std::string_view name, std::string message, Test test, ErrorKind kind);

  // The rules that `add_rules` adds all run on one item of a list before any runs on the next.
  // Their tests are given the item's index, which also replaces {i} in their messages.
  void for_each_item(Count count, const std::function<void()>& add_rules);

 private:
  struct Step {
    size_t rule;
    Test test;
  };
  struct Group {
    Count count;
    std::vector<Step> steps;
  };

  std::string id_of(std::string_view name) const;
  size_t index_of(std::string_view name) const;
  [[noreturn]] static void raise(const Rule& rule, size_t item,
                                 const std::vector<std::string>& values);

  std::string op_;
  std::vector<Rule> rules_;
  std::vector<Group> groups_;
  bool in_item_group_ = false;
};

template <class Args>
void check(const Args& args) {
  rules_of<Args>().check_any(args);
}

}  // namespace kvassay
