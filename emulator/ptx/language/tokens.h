// Splits PTX into words, numbers, strings and signs. An opcode with its modifiers is one word.
#pragma once

#include <string>
#include <string_view>

namespace kvassay::emulator::ptx {

class Tokens {
 public:
  explicit Tokens(std::string_view text, int line = 1) : rest_(text), line_(line) { take(); }

  std::string_view peek() const { return next_; }  // Empty at the end.
  bool is_at_name() const;
  bool is_at_number() const;
  bool is_at_directive() const { return next_.starts_with('.'); }
  bool is_in_inline_assembly() const { return is_in_inline_assembly_; }
  int line() const { return line_; }

  std::string_view take();
  bool take_if(std::string_view token);
  void skip_past(std::string_view token);

  // These throw NotSupported.
  void expect(std::string_view token);
  std::string_view take_name();
  std::string_view take_block();  // The text from a `{` to its `}`, which is not split into tokens.
  [[noreturn]] void refuse(std::string_view wanted) const;

 private:
  void skip_space();
  size_t length_of_next() const;

  std::string_view rest_;
  std::string_view next_;
  int line_;
  bool is_in_inline_assembly_ = false;
};

}  // namespace kvassay::emulator::ptx
