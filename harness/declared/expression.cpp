#include "harness/declared/expression.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <stdexcept>

#include "core/arithmetic.h"

namespace kvassay::harness {
namespace {

constexpr size_t kLongestExpression = 1000;  // It also limits how deep the parser recurses.

// By level, from the loosest binding to the tightest. A longer symbol comes before its prefix.
constexpr std::array<std::array<std::string_view, 6>, 5> kOperators{
    {{"or"}, {"and"}, {"==", "!=", "<=", ">=", "<", ">"}, {"+", "-"}, {"*", "//", "%"}}};
constexpr size_t kComparisonLevel = 2;

bool is_word_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

std::optional<int64_t> apply_operator(std::string_view symbol, int64_t left, int64_t right) {
  const auto saturated = [](__int128 exact) {
    return static_cast<int64_t>(std::clamp<__int128>(exact, kInt64Min, kInt64Max));
  };
  const __int128 wide = left;
  if (symbol == "+") return saturated(wide + right);
  if (symbol == "-") return saturated(wide - right);
  if (symbol == "*") return saturated(wide * right);
  if (symbol == "//" || symbol == "%") {
    if (right == 0) return std::nullopt;
    const __int128 remainder = (wide % right + right) % right;
    return saturated(symbol == "%" ? remainder : (wide - remainder) / right);
  }
  // The left side alone did not decide the result.
  if (symbol == "and" || symbol == "or") return right;
  if (symbol == "!=") return left != right;
  if (left == right) return symbol.ends_with('=');
  return symbol.starts_with(left < right ? '<' : '>');
}

}  // namespace

class Expression::Parser {
 public:
  Parser(std::string_view text, std::vector<Node>& nodes)
      : text_(text), rest_(text), nodes_(nodes) {}

  void parse() {
    if (text_.size() > kLongestExpression)
      fail(fmt::format("it is longer than {} characters", kLongestExpression));
    operation(0);
    if (!rest_.empty())
      fail(fmt::format("{:?} is not one of + - * // % == != < <= > >= and or", rest_));
  }

 private:
  [[noreturn]] void fail(std::string_view cause) const {
    throw std::invalid_argument(fmt::format("cannot read {:?}: {}", text_.substr(0, 80), cause));
  }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size())); }

  std::string_view next_word() const {
    return rest_.substr(0, std::ranges::find_if_not(rest_, is_word_letter) - rest_.begin());
  }

  bool take(std::string_view symbol) {
    skip_spaces();
    if (symbol.empty() || !rest_.starts_with(symbol)) return false;
    if (is_word_letter(symbol[0]) && next_word() != symbol) return false;
    rest_.remove_prefix(symbol.size());
    return true;
  }

  size_t add(Node node) {
    nodes_.push_back(std::move(node));
    return nodes_.size() - 1;
  }

  size_t operation(size_t level) {
    if (level == kOperators.size()) return operand();
    size_t result = operation(level + 1);
    std::optional<size_t> compared;
    while (true) {
      const auto* symbol =
          std::ranges::find_if(kOperators.at(level), [&](auto each) { return take(each); });
      if (symbol == kOperators.at(level).end()) return result;
      const size_t right = operation(level + 1);
      const size_t joined =
          add({.symbol = *symbol, .left = compared.value_or(result), .right = right});
      // As in Python, a < b < c means a < b and b < c.
      result = compared ? add({.symbol = "and", .left = result, .right = joined}) : joined;
      if (level == kComparisonLevel) compared = right;
    }
  }

  size_t operand() {
    if (take("(")) {
      const size_t inner = operation(0);
      if (!take(")")) fail("a ) is missing");
      return inner;
    }
    if (take("-")) {
      const size_t zero = add({});
      return add({.symbol = "-", .left = zero, .right = operand()});
    }
    const std::string_view word = next_word();
    rest_.remove_prefix(word.size());
    if (is_identifier(word)) return add({.name = std::string(word)});
    int64_t number = 0;
    const auto [end, error] = std::from_chars(word.begin(), word.end(), number);
    if (error != std::errc() || end != word.end()) fail("a size or an integer is missing");
    return add({.number = number});
  }

  std::string_view text_;
  std::string_view rest_;
  std::vector<Node>& nodes_;
};

Expression::Expression(std::string_view text) : text_(text) { Parser(text, nodes_).parse(); }

std::optional<int64_t> Expression::value(const Sizes& sizes) const {
  return value_of(nodes_.back(), sizes);
}

std::optional<int64_t> Expression::value_of(const Node& node, const Sizes& sizes) const {
  if (node.symbol.empty() && node.name.empty()) return node.number;
  if (node.symbol.empty()) {
    const auto found = sizes.find(node.name);
    return found != sizes.end() ? std::optional(found->second) : std::nullopt;
  }
  const std::optional<int64_t> left = value_of(nodes_[node.left], sizes);
  if (!left || node.symbol == (*left != 0 ? "or" : "and")) return left;
  const std::optional<int64_t> right = value_of(nodes_[node.right], sizes);
  return right ? apply_operator(node.symbol, *left, *right) : std::nullopt;
}

std::vector<std::string> Expression::names() const {
  std::vector<std::string> names;
  for (const Node& node : nodes_) {
    if (!node.name.empty() && std::ranges::count(names, node.name) == 0) names.push_back(node.name);
  }
  return names;
}

Integers Expression::literals() const {
  Integers numbers;
  for (const Node& node : nodes_) {
    if (node.symbol.empty() && node.name.empty()) numbers.push_back(node.number);
  }
  return numbers;
}

bool Expression::is_increasing() const {
  return std::ranges::all_of(nodes_, [](const Node& node) {
    return node.symbol.empty() || node.symbol == "+" || node.symbol == "*";
  });
}

bool is_identifier(std::string_view text) {
  return !text.empty() && std::isdigit(static_cast<unsigned char>(text[0])) == 0 &&
         std::ranges::all_of(text, is_word_letter);
}

}  // namespace kvassay::harness
