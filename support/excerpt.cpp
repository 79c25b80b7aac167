#include "support/excerpt.h"

#include <fmt/format.h>

#include <utility>

#include "core/message.h"
#include "support/text.h"
#include "support/text_file.h"

namespace kvassay::support {

std::string visible(std::string_view text) {
  std::string result = printable(text);
  if (result.find_first_of("\xe2\xef") == std::string::npos) return result;
  for (const int code :
       {0x202a, 0x202b, 0x202c, 0x202d, 0x202e, 0x2066, 0x2067, 0x2068, 0x2069, 0xfffe, 0xffff}) {
    const std::string utf8{static_cast<char>(0xe0 | code >> 12),
                           static_cast<char>(0x80 | (code >> 6 & 0x3f)),
                           static_cast<char>(0x80 | (code & 0x3f))};
    result = replace_all(std::move(result), utf8, fmt::format("\\u{:04x}", code));
  }
  return result;
}

std::string one_line(std::string_view text, size_t most_bytes) {
  std::string line = replace_all(visible(text.substr(0, most_bytes + 4)), "\n", " ");
  if (line.size() <= most_bytes) return line;
  while (most_bytes > 0 && (line[most_bytes] & 0xc0) == 0x80) --most_bytes;
  return line.substr(0, most_bytes) + "...";
}

std::string excerpt(std::string_view text, size_t most_lines, size_t most_line_bytes) {
  const auto lines = split(text, '\n');
  const size_t tail = most_lines / 4;
  std::string result;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (i > 0) result += '\n';
    if (lines.size() > most_lines + 1 && i == most_lines - tail) {
      result += fmt::format("... {} left out ...", counted(lines.size() - most_lines, "line"));
      i = lines.size() - tail - 1;
    } else {
      result += one_line(replace_all(std::string(lines[i]), "\t", "    "), most_line_bytes);
    }
  }
  return result;
}

}  // namespace kvassay::support
