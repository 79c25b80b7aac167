// Declares `kvassay ops` and `kvassay errors`, which only print lists.
#pragma once

#include <string>
#include <vector>

namespace kvassay::cli {

void list_ops();
void list_errors(const std::vector<std::string>& ops);
// Prints a case file that breaks the rule. Throws CannotRun.
void print_error_example(const std::string& rule);

}  // namespace kvassay::cli
