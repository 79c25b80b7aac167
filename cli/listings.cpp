#include "cli/listings.h"

#include <fmt/format.h>

#include <algorithm>

#include "campaign/workers/opened_backend.h"
#include "core/rules.h"
#include "harness/files/stored_case.h"
#include "harness/generation/breakers.h"
#include "optimized/variants.h"
#include "support/text.h"

namespace kvassay::cli {

void list_ops() {
  for (const harness::Op* op : harness::all_ops()) {
    support::print(fmt::format("{:<23}{} ({})\n", op->name(), op->summary(),
                               support::counted(std::ssize(op->rules()), "rule")));
    for (const Variant& variant : kVariants) {
      if (variant.op != op->name()) continue;
      support::print(fmt::format("  variant {:<15}{}\n", variant.name, variant.summary));
    }
  }
}

void list_errors(const std::vector<std::string>& ops) {
  for (const harness::Op* op : campaign::select_ops(ops)) {
    for (const Rule& rule : op->rules()) {
      support::print(fmt::format("{}  {}: {}\n", rule.id, kind_name(rule.kind), rule.message));
    }
  }
}

void print_error_example(const std::string& rule) {
  for (const harness::Op* op : harness::all_ops()) {
    const auto breaker = std::ranges::find(op->breakers(), rule, &harness::Breaker::rule);
    if (breaker == op->breakers().end()) continue;
    harness::Draw draw(1, harness::Scale::kTiny);
    return support::print(write_case(generate_refused(*op, *breaker, draw)));
  }
  throw support::CannotRun(
      fmt::format("there is no rule called {}; `kvassay errors` lists them", rule));
}

}  // namespace kvassay::cli
