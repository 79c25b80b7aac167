#include "cli/listings.h"

#include <fmt/format.h>

#include <algorithm>

#include "campaign/exit_status.h"
#include "harness/files/stored_case.h"
#include "harness/generation/breakers.h"
#include "optimized/variants.h"
#include "support/file_error.h"
#include "support/text.h"

namespace kvassay::cli {

std::vector<const harness::Op*> select_ops(const std::vector<std::string>& names) {
  std::vector<const harness::Op*> ops;
  for (const harness::Op* op : harness::all_ops()) {
    if (names.empty() || std::ranges::count(names, op->name()) > 0) ops.push_back(op);
  }
  return ops;
}

void list_ops() {
  for (const harness::Op* op : harness::all_ops()) {
    print(fmt::format("{:<23}{} ({})\n", op->name(), op->summary(),
                      counted(std::ssize(op->rules()), "rule")));
    for (const Variant& variant : kVariants) {
      if (variant.op != op->name()) continue;
      print(fmt::format("  variant {:<15}{}\n", variant.name, variant.summary));
    }
  }
}

void list_errors(const std::vector<std::string>& ops) {
  for (const harness::Op* op : select_ops(ops)) {
    for (const Rule& rule : op->rules()) {
      print(fmt::format("{}  {}: {}\n", rule.id, kind_name(rule.kind), rule.message));
    }
  }
}

void print_error_example(const std::string& rule) {
  for (const harness::Op* op : harness::all_ops()) {
    const auto breaker = std::ranges::find(op->breakers(), rule, &harness::Breaker::rule);
    if (breaker == op->breakers().end()) continue;
    harness::Draw draw(1, harness::Scale::kTiny);
    return print(write_case(generate_refused(*op, *breaker, draw)));
  }
  throw CannotRun(fmt::format("there is no rule called {}; `kvassay errors` lists them", rule));
}

harness::Case load_case(const std::string& path, int64_t max_memory) {
  try {
    return harness::read_case_file(path, max_memory);
  } catch (const support::FileError& error) {
    throw CannotRun(fmt::format("{}: {}", path, error.what()));
  }
}

}  // namespace kvassay::cli
