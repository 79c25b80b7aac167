#include "core/rule_set.h"

#include <algorithm>

namespace kvassay {

RuleSet::RuleSet(std::string op) : op_(std::move(op)) {}

size_t RuleSet::declare(std::string_view name, std::string message, ErrorKind kind) {
  const size_t index = index_of(name);
  if (index == rules_.size()) rules_.push_back({id_of(name), kind, std::move(message)});
  return index;
}

void RuleSet::check_any(AnyArgs args) const {
  for (const Group& group : groups_) {
    const size_t items = group.count ? group.count(args) : 1;
    for (size_t item = 0; item < items; ++item) {
      for (const Step& step : group.steps) {
        if (const Breach breach = step.test(args, item)) raise(rules_[step.rule], item, *breach);
      }
    }
  }
}

void RuleSet::append(std::string_view name, std::string message, Test test, ErrorKind kind) {
  if (!in_item_group_) groups_.emplace_back();
  groups_.back().steps.push_back({declare(name, std::move(message), kind), std::move(test)});
}

void RuleSet::for_each_item(Count count, const std::function<void()>& add_rules) {
  if (in_item_group_) return add_rules();
  groups_.push_back({std::move(count), {}});
  in_item_group_ = true;
  add_rules();
  in_item_group_ = false;
}

std::string RuleSet::id_of(std::string_view name) const { return op_ + "." + std::string(name); }

size_t RuleSet::index_of(std::string_view name) const {
  return std::ranges::find(rules_, id_of(name), &Rule::id) - rules_.begin();
}

void RuleSet::raise(const Rule& rule, size_t item, const std::vector<std::string>& values) {
  throw Error(rule.id, rule.kind,
              fill_placeholders(replace_all(rule.message, "{i}", std::to_string(item)), values));
}

}  // namespace kvassay
