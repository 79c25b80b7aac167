#include "emulator/ptx/language/tokens.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "emulator/ptx/language/not_supported.h"

namespace kvassay::emulator::ptx {
namespace {

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

bool starts_name(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') || letter == '_' ||
         letter == '$' || letter == '%';
}

}  // namespace

bool Tokens::is_at_name() const { return !next_.empty() && starts_name(next_[0]); }
bool Tokens::is_at_number() const { return !next_.empty() && is_digit(next_[0]); }

void Tokens::skip_space() {
  while (!rest_.empty()) {
    size_t length = 1;
    if (rest_.starts_with("//")) {
      length = rest_.find('\n');
      if (rest_.starts_with("// begin inline asm")) is_in_inline_assembly_ = true;
      if (rest_.starts_with("// end inline asm")) is_in_inline_assembly_ = false;
    } else if (rest_.starts_with("/*")) {
      length = std::min(rest_.find("*/", 2), rest_.size()) + 2;
    } else if (static_cast<unsigned char>(rest_[0]) > ' ') {
      return;
    }
    const std::string_view space = rest_.substr(0, length);
    line_ += static_cast<int>(std::ranges::count(space, '\n'));
    rest_.remove_prefix(space.size());
  }
}

size_t Tokens::length_of_next() const {
  if (rest_.empty()) return 0;
  const char first = rest_[0];
  if (first == '"') return std::min(rest_.find('"', 1), rest_.size() - 1) + 1;
  if (first != '.' && !starts_name(first) && !is_digit(first)) return 1;
  size_t length = 1;
  while (length < rest_.size()) {
    const char letter = rest_[length];
    const bool is_exponents_sign = (letter == '-' || letter == '+') && is_digit(first) &&
                                   (rest_[length - 1] | ' ') == 'e' &&
                                   rest_.substr(0, length).find('.') < length;
    if (rest_.substr(length).starts_with("::")) {
      length += 2;
    } else if (starts_name(letter) || is_digit(letter) || (letter == '.' && first != '.') ||
               is_exponents_sign) {
      ++length;
    } else {
      break;
    }
  }
  return length;
}

std::string_view Tokens::take() {
  skip_space();
  const std::string_view token = rest_.substr(0, length_of_next());
  rest_.remove_prefix(token.size());
  return std::exchange(next_, token);
}

bool Tokens::take_if(std::string_view token) {
  if (next_ != token) return false;
  take();
  return true;
}

void Tokens::skip_past(std::string_view token) {
  while (!next_.empty() && take() != token) {
  }
}

void Tokens::expect(std::string_view token) {
  if (!take_if(token)) refuse(fmt::format("`{}`", token));
}

std::string_view Tokens::take_name() {
  if (!is_at_name()) refuse("a name");
  return take();
}

std::string_view Tokens::take_block() {
  if (next_ != "{") refuse("`{`");
  size_t length = 0;
  for (int depth = 1; depth > 0; ++length) {
    if (length >= rest_.size()) refuse("a closed block");
    const char letter = rest_[length];
    if (letter == '{' || letter == '}') {
      depth += letter == '{' ? 1 : -1;
    } else if (letter == '"') {
      length = std::min(rest_.find('"', length + 1), rest_.size());
    } else if (letter == '/' && rest_.substr(length).starts_with("//")) {
      length = std::min(rest_.find('\n', length), rest_.size());
    } else if (letter == '/' && rest_.substr(length).starts_with("/*")) {
      length = std::min(rest_.find("*/", length + 2), rest_.size()) + 1;
    }
  }
  const std::string_view block(next_.begin(), rest_.begin() + length);
  line_ += static_cast<int>(std::ranges::count(block, '\n'));
  rest_.remove_prefix(length);
  take();
  return block;
}

void Tokens::refuse(std::string_view wanted) const {
  throw NotSupported(
      fmt::format("line {} of the PTX has `{:.40}` where {} should be", line_, next_, wanted));
}

}  // namespace kvassay::emulator::ptx
