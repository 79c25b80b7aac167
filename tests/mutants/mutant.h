// Included ahead of each patched kernel. See mutants.cmake.
#pragma once

#include <cstdlib>
#include <string_view>

inline bool is_chosen_mutant(std::string_view name) {
  const char* chosen = std::getenv("KVASSAY_MUTANT");
  return chosen != nullptr && name == chosen;
}

#define MUTANT(name)                                   \
  ([] {                                                \
    static const bool is_on = is_chosen_mutant(#name); \
    return is_on;                                      \
  }())
