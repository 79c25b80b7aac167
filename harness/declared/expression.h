// Integer arithmetic on an op's sizes, as in "kv_heads * group" or "hidden % 8 == 0".
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "harness/cases/case.h"

namespace kvassay::harness {

// The value of each named size, and of each integer, flag and choice argument.
using Sizes = ByName<int64_t>;

// The operators are Python's + - * // % == != < <= > >= and or, with Python's meaning.
class Expression {
 public:
  // Throws std::invalid_argument, which says what is wrong with the text.
  explicit Expression(std::string_view text);

  // Returns nothing if `sizes` lacks a name that the expression uses, or if it divides by zero.
  // Overflow saturates.
  std::optional<int64_t> value(const Sizes& sizes) const;
  bool holds(const Sizes& sizes) const { return value(sizes).value_or(0) != 0; }

  const std::string& text() const { return text_; }
  std::vector<std::string> names() const;  // The names that the expression uses, without repeats.
  Integers literals() const;
  // Whether the expression never decreases when a size grows, so that a size can be recovered from
  // the expression's value.
  bool is_increasing() const;

 private:
  // A name, a number, or an operator that takes two earlier nodes. The last node is the root.
  struct Node {
    std::string_view symbol = {};
    std::string name = {};
    int64_t number = 0;
    size_t left = 0;
    size_t right = 0;
  };
  class Parser;

  std::optional<int64_t> value_of(const Node& node, const Sizes& sizes) const;

  std::string text_;
  std::vector<Node> nodes_;
};

bool is_identifier(std::string_view text);  // Of ASCII letters, digits and underscores.

}  // namespace kvassay::harness
