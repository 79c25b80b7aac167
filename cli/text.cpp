#include "cli/text.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/message.h"
#include "harness/cases/text_file.h"

namespace kvassay::cli {

std::string with_commas(int64_t number) { return fmt::to_string(fmt::group_digits(number)); }

std::string counted(int64_t number, std::string_view noun) {
  return fmt::format("{} {}{}", with_commas(number), noun, number == 1 ? "" : "s");
}

std::string indented(std::string_view text, int spaces) {
  std::string result;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    result += fmt::format("{:{}}{}\n", "", spaces, line);
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return result;
}

std::string shell_quoted(std::string_view word) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./,:@";
  if (!word.empty() && word.find_first_not_of(kPlain) == std::string_view::npos) {
    return std::string(word);
  }
  return "'" + replace_all(std::string(word), "'", R"('\'')") + "'";
}

void print(std::string_view text, std::FILE* stream) {
  std::fputs(harness::printable(text).c_str(), stream);
  std::fflush(stream);
}

}  // namespace kvassay::cli
