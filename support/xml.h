// Writes HTML, SVG and XML. Every string is escaped, so that it can never become markup.
#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "support/excerpt.h"

namespace kvassay::support {

class Xml {
 public:
  Xml() = default;

  // Escapes text for an element's content, or for an attribute's value in either kind of quotes.
  static Xml text(std::string_view text) {
    constexpr std::string_view kSpecial = "<>&'\"";
    Xml result;
    for (const char letter : visible(text)) {
      if (kSpecial.find(letter) == std::string_view::npos) {
        result.source_ += letter;
      } else {
        result.source_ += fmt::format("&#{};", int{letter});
      }
    }
    return result;
  }

  // The only way to bypass escaping. The caller must have made sure that the markup is safe.
  static Xml trusted(std::string_view source) {
    Xml result;
    result.source_ = source;
    return result;
  }

  Xml& operator+=(const Xml& more) {
    source_ += more.source_;
    return *this;
  }
  friend Xml operator+(Xml first, const Xml& second) {
    first += second;
    return first;
  }

  bool empty() const { return source_.empty(); }
  const std::string& source() const { return source_; }

 private:
  std::string source_;
};

inline std::string spliced(const Xml& markup) { return markup.source(); }
inline std::string spliced(std::string_view text) { return Xml::text(text).source(); }
template <typename Number>
  requires(std::is_arithmetic_v<Number> && sizeof(Number) > 1)  // A char could be a '<'.
Number spliced(Number number) {
  return number;
}

// A literal pattern of markup, filled with numbers, other markup, and strings, which are escaped.
template <typename... Values>
Xml xml(fmt::format_string<decltype(spliced(std::declval<const Values&>()))...> pattern,
        const Values&... values) {
  return Xml::trusted(fmt::format(pattern, spliced(values)...));
}

}  // namespace kvassay::support
