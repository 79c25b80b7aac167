// Provides the small elements, such as badges and tables, that make up the HTML report's sections.
#pragma once

#include <string_view>

#include "support/xml.h"

namespace kvassay::campaign::report {

using support::Xml;
using support::xml;

// A tone is a class of the style sheet: "good", "bad", "warn", "info" or "quiet".
inline Xml badge(std::string_view tone, std::string_view words) {
  return xml("<span class='badge {}'>{}</span>", tone, words);
}

inline Xml note(std::string_view text) {
  return text.empty() ? Xml() : xml("<p class='note'>{}</p>\n", text);
}

inline Xml notice(std::string_view tone, std::string_view text) {
  return text.empty() ? Xml() : xml("<p class='notice {}'>{}</p>\n", tone, text);
}

// A browser drops a newline that directly follows <pre>. One is added, so that the text keeps any
// of its own.
inline Xml listing(std::string_view text) { return xml("<pre tabindex='0'>\n{}</pre>\n", text); }

inline Xml folded(std::string_view summary, const Xml& content) {
  return xml("<details><summary>{}</summary>{}</details>\n", summary, content);
}

inline Xml cell(const auto& content) { return xml("<td>{}</td>", content); }
inline Xml number_cell(const auto& content) { return xml("<td class='number'>{}</td>", content); }
inline Xml heading(const auto& content) { return xml("<th>{}</th>", content); }
inline Xml number_heading(std::string_view text) { return xml("<th class='number'>{}</th>", text); }
inline Xml row(const Xml& cells) { return xml("<tr>{}</tr>\n", cells); }

// The table scrolls sideways on a narrow screen.
inline Xml table(const Xml& headings, const Xml& rows) {
  if (rows.empty()) return {};
  return xml("<div class='scroll'><table><thead>{}</thead><tbody>\n{}</tbody></table></div>\n",
             row(headings), rows);
}

}  // namespace kvassay::campaign::report
