#include "support/table.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "support/text_file.h"

namespace kvassay::support {
namespace {

size_t width_of(std::string_view utf8) {
  return std::ranges::count_if(utf8, [](unsigned char byte) { return byte >> 6 != 2; });
}

}  // namespace

std::string escaped(std::string_view text, Markup markup) {
  constexpr std::string_view kSpecial = "\\`*_[]<>|&~#!$@";
  std::string result;
  for (const char letter : printable(text)) {
    if (markup == Markup::kMarkdown && kSpecial.find(letter) != std::string_view::npos)
      result += '\\';
    result += letter == '\n' ? ' ' : letter;
  }
  return result;
}

std::string fence_for(std::string_view text, size_t fewest) {
  std::string fence(fewest, '`');
  while (text.find(fence) != std::string_view::npos) fence += '`';
  return fence;
}

std::string code_span(std::string_view text) {
  const std::string line = escaped(text, Markup::kPlain);
  const std::string fence = fence_for(line, 1);
  return fmt::format("{0}{1}{2}{1}{0}", fence, line.empty() || fence.size() > 1 ? " " : "", line);
}

std::string figure(double value) {
  return fmt::format("{:.{}f}", value, value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2);
}

std::string render(const Table& table, size_t text_columns, Markup markup) {
  const bool is_markdown = markup == Markup::kMarkdown;
  std::vector<std::string> lines(table.size());
  std::string rule = "|";
  for (size_t column = 0; column < table.front().size(); ++column) {
    const auto is_blank = [&](const auto& line) { return line.at(column).empty(); };
    if (std::all_of(table.begin() + 1, table.end(), is_blank)) continue;
    size_t width = 0;
    for (const auto& line : table) width = std::max(width, width_of(escaped(line[column], markup)));
    const bool is_text = column < text_columns;
    rule += is_text ? "---|" : "--:|";
    for (size_t i = 0; i < table.size(); ++i) {
      const std::string cell = escaped(table[i][column], markup);
      const std::string padding(width - width_of(cell), ' ');
      lines[i] += is_markdown
                      ? fmt::format("| {} ", cell)
                      : fmt::format("{}{}  ", is_text ? cell : padding, is_text ? padding : cell);
    }
  }
  for (std::string& line : lines)
    is_markdown ? line.append("|") : line.erase(line.find_last_not_of(' ') + 1);
  if (is_markdown) lines.insert(lines.begin() + 1, rule);
  return table.size() > 1 ? fmt::format("{}\n", fmt::join(lines, "\n")) : "";
}

std::string render_list(const std::vector<std::string>& items, Markup markup) {
  std::string text;
  for (const std::string& item : items)
    text += fmt::format("{}{}\n", markup == Markup::kMarkdown ? "- " : "", escaped(item, markup));
  return text;
}

}  // namespace kvassay::support
