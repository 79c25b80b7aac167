// An op's rules as an ordered table, so that checking a call and listing the rules cannot disagree.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/message.h"
#include "core/rules.h"

namespace kvassay {

// Nothing if the rule holds; else the values of its message's placeholders, in order.
using Breach = std::optional<std::vector<std::string>>;

template <class... Values>
Breach broken_if(bool broken, const Values&... values) {
  if (!broken) [[likely]] {
    return std::nullopt;
  }
  return std::vector<std::string>{to_text(values)...};
}

template <class Args>
class RuleSet {
 public:
  using Count = std::function<size_t(const Args&)>;

  explicit RuleSet(std::string op) : op_(std::move(op)) {}

  // Appends a rule. `name` is "{argument}.{check}". `test` takes the arguments and, if it wants,
  // the index of the item under for_each_item(), which also replaces {i} in the message.
  // A name may be added twice, to test one rule at two points of the order.
  template <class Test>
  void add(std::string_view name, std::string message, Test test,
           ErrorKind kind = ErrorKind::kValueError) {
    if (!in_item_group_) groups_.emplace_back();
    const size_t rule = declare(name, std::move(message), kind);
    if constexpr (std::is_invocable_v<Test, const Args&, size_t>) {
      groups_.back().steps.push_back({rule, std::move(test)});
    } else {
      groups_.back().steps.push_back(
          {rule, [test = std::move(test)](const Args& args, size_t) { return test(args); }});
    }
  }

  // The rules that `add_rules` adds all run on one item of a list before any runs on the next.
  template <class AddRules>
  void for_each_item(Count count, AddRules add_rules) {
    if (in_item_group_) return add_rules();
    groups_.push_back({std::move(count), {}});
    in_item_group_ = true;
    add_rules();
    in_item_group_ = false;
  }

  // Lists a rule that check() cannot test, and that the op itself raises with refuse().
  size_t declare(std::string_view name, std::string message,
                 ErrorKind kind = ErrorKind::kValueError) {
    const size_t index = index_of(name);
    if (index == rules_.size()) rules_.push_back({id_of(name), kind, std::move(message)});
    return index;
  }

  template <class... Values>
  [[noreturn]] void refuse(std::string_view name, const Values&... values) const {
    raise(rules_.at(index_of(name)), 0, {to_text(values)...});
  }

  // Throws the Error of the first broken rule. A call that breaks none allocates nothing.
  void check(const Args& args) const {
    for (const Group& group : groups_) {
      const size_t items = group.count ? group.count(args) : 1;
      for (size_t item = 0; item < items; ++item) {
        for (const Step& step : group.steps) {
          if (const Breach breach = step.test(args, item)) raise(rules_[step.rule], item, *breach);
        }
      }
    }
  }

  const std::vector<Rule>& rules() const { return rules_; }

 private:
  struct Step {
    size_t rule;
    std::function<Breach(const Args&, size_t)> test;
  };
  struct Group {
    Count count;
    std::vector<Step> steps;
  };

  std::string id_of(std::string_view name) const { return op_ + "." + std::string(name); }

  size_t index_of(std::string_view name) const {
    return std::ranges::find(rules_, id_of(name), &Rule::id) - rules_.begin();
  }

  [[noreturn]] static void raise(const Rule& rule, size_t item,
                                 const std::vector<std::string>& values) {
    throw Error(rule.id, rule.kind,
                fill_placeholders(replace_all(rule.message, "{i}", std::to_string(item)), values));
  }

  std::string op_;
  std::vector<Rule> rules_;
  std::vector<Group> groups_;
  bool in_item_group_ = false;
};

template <class Args>
void check(const Args& args) {
  rules_of<Args>().check(args);
}

}  // namespace kvassay
