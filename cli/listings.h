// The commands that only print.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "harness/specs/op.h"

namespace kvassay::cli {

// The ops with these names, in their usual order; all of them if there are no names.
std::vector<const harness::Op*> select_ops(const std::vector<std::string>& names);

void list_ops();
void list_errors(const std::vector<std::string>& ops);
// Prints a case file that breaks the rule. Throws CannotRun.
void print_error_example(const std::string& rule);

// Throws CannotRun.
harness::Case load_case(const std::string& path, int64_t max_memory);

}  // namespace kvassay::cli
