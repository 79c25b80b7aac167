// Lays out tables and lists, for a terminal or as Markdown.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kvassay::support {

enum class Markup : uint8_t { kPlain, kMarkdown };

// Returns the text as one line in which nothing is read as markup.
std::string escaped(std::string_view text, Markup markup);
// Returns a run of backticks that is longer than any in `text`.
std::string fence_for(std::string_view text, size_t fewest);
// Returns the text as Markdown's code, which can be copied from the raw file too. This must not be
// used in a table, where a | ends the cell even inside code.
std::string code_span(std::string_view text);
std::string figure(double value);  // Three significant digits, or all digits before the point.

// The first row is the heading. Columns that no other row fills are left out, and those from
// `text_columns` on are aligned to the right.
using Table = std::vector<std::vector<std::string>>;
std::string render(const Table& table, size_t text_columns, Markup markup);
std::string render_list(const std::vector<std::string>& items, Markup markup);

}  // namespace kvassay::support
