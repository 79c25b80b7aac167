#include "support/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "core/message.h"
#include "support/text_file.h"

namespace kvassay::support {
namespace {

std::string single_quoted(std::string_view text) {
  return "'" + replace_all(std::string(text), "'", R"('\'')") + "'";
}

}  // namespace

std::string with_commas(int64_t number) { return fmt::to_string(fmt::group_digits(number)); }

std::string counted(int64_t number, std::string_view noun) {
  return fmt::format("{} {}{}", with_commas(number), noun, number == 1 ? "" : "s");
}

std::string in_mebibytes(int64_t bytes) { return with_commas(bytes >> 20) + " MiB"; }

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    parts.push_back(text.substr(0, text.find(separator)));
    text.remove_prefix(std::min(parts.back().size() + 1, text.size()));
  }
  return parts;
}

std::string indented(std::string_view text, int spaces) {
  std::string result;
  for (const std::string_view line : split(text, '\n'))
    result += fmt::format("{:{}}{}\n", "", spaces, line);
  return result;
}

std::string shell_quoted(std::string_view word) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./,:@";
  if (!word.empty() && word.find_first_not_of(kPlain) == std::string_view::npos) {
    return std::string(word);
  }
  if (printable(word) == word) return single_quoted(word);

  // No terminal or JSON file can carry such bytes, so the shell's printf produces them. $'...'
  // would be simpler, but dash lacks it.
  const auto is_plain = [](char byte) { return (byte >= ' ' && byte <= '~') || byte == '\n'; };
  std::string quoted;
  for (auto at = word.begin(); at != word.end();) {
    const auto odd = std::find_if_not(at, word.end(), is_plain);
    if (odd != at) quoted += single_quoted({at, odd});
    at = std::find_if(odd, word.end(), is_plain);
    std::string escapes;
    for (const unsigned char byte : std::string_view(odd, at))
      escapes += fmt::format("\\{:03o}", byte);
    if (!escapes.empty()) quoted += fmt::format("\"$(printf '{}')\"", escapes);
  }
  return quoted;
}

std::string slug(std::string_view title) {
  constexpr size_t kMostLetters = 100;
  std::string text;
  for (const unsigned char letter : title.substr(0, kMostLetters)) {
    if (std::isalnum(letter) != 0 || letter == '_') {
      text += static_cast<char>(std::tolower(letter));
    } else if (!text.ends_with('-')) {
      text += '-';
    }
  }
  if (text.ends_with('-')) text.pop_back();
  return text;
}

void print(std::string_view text, std::FILE* stream) {
  std::fputs(printable(text).c_str(), stream);
  std::fflush(stream);
}

}  // namespace kvassay::support
