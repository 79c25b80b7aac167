#include "cli/listings.h"

#include <fmt/format.h>

#include <algorithm>

#include "campaign/workers/opened_backend.h"
#include "core/rules.h"
#include "guard/rule_list.h"
#include "harness/declared/declared_op.h"
#include "harness/declared/spec_page.h"
#include "harness/files/stored_case.h"
#include "harness/generation/breakers.h"
#include "optimized/variants.h"
#include "support/text.h"
#include "support/text_file.h"

namespace kvassay::cli {
namespace {

std::string why_no_example(const Ops& ops, const std::string& id) {
  const std::vector<Rule> guard_rules = guard::all_rules();
  if (const auto rule = std::ranges::find(guard_rules, id, &Rule::id); rule != guard_rules.end()) {
    return fmt::format(
        "{} has no example, since it is a rule of the guard, and a case file holds only calls of "
        "ops. It raises {}: {}\n`kvassay errors --markdown` gives its cause and its fix.",
        id, kind_name(rule->kind), rule->message);
  }
  for (const harness::Op* op : harness::all_ops()) {
    if (std::ranges::count(op->rules(), id, &Rule::id) == 0) continue;
    if (std::ranges::count(ops, op) > 0)
      return fmt::format("{} has no example, since no call was found that breaks it first", id);
    return fmt::format("{} is a rule of {}, for which the plug-in has no kernel", id, op->name());
  }
  return fmt::format("there is no rule called {}; `kvassay errors` lists them", id);
}

}  // namespace

Ops ops_to_list(const campaign::BackendChoice& choice, const std::vector<std::string>& names) {
  if (choice.plugin.empty()) return campaign::select_ops(names);
  return ops_to_test(names, open_backend(choice));
}

void list_ops(const Ops& ops) {
  for (const harness::Op* op : ops) {
    const harness::Spec* spec = spec_of(*op);
    support::print(support::printable(fmt::format("{:<22} {}{}({})\n{}", op->name(), op->summary(),
                                                  op->summary().empty() ? "" : " ",
                                                  support::counted(std::ssize(op->rules()), "rule"),
                                                  spec != nullptr ? describe_spec(*spec) : "")));
    for (const Variant& variant : kVariants) {
      if (variant.op != op->name()) continue;
      support::print(fmt::format("  variant {:<20} {}\n", variant.name, variant.summary));
    }
  }
}

std::vector<Rule> rules_to_list(const Ops& ops, bool with_guard) {
  std::vector<Rule> rules;
  for (const harness::Op* op : ops) std::ranges::copy(op->rules(), std::back_inserter(rules));
  if (with_guard) std::ranges::copy(guard::all_rules(), std::back_inserter(rules));
  return rules;
}

void list_errors(const std::vector<Rule>& rules) {
  for (const Rule& rule : rules)
    support::print(fmt::format("{}  {}: {}\n", rule.id, kind_name(rule.kind), rule.message));
}

void print_error_example(const Ops& ops, const std::string& rule) {
  for (const harness::Op* op : ops) {
    const auto breaker = std::ranges::find(op->breakers(), rule, &harness::Breaker::rule);
    if (breaker == op->breakers().end()) continue;
    harness::Draw draw(1, harness::Scale::kTiny);
    return support::print(write_case(generate_refused(*op, *breaker, draw)));
  }
  throw support::CannotRun(why_no_example(ops, rule));
}

}  // namespace kvassay::cli
