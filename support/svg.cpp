#include "support/svg.h"

#include <fmt/format.h>

namespace kvassay::support::svg {
namespace {

Xml after_a_space(const Xml& style) { return style.empty() ? Xml() : xml(" {}", style); }

}  // namespace

Length Length::pixels(double value, int decimals) {
  return Length(fmt::format("{:.{}f}", value, decimals));
}

Length Length::percent(double value, int decimals) {
  return Length(fmt::format("{:.{}f}%", value, decimals));
}

Xml document(double width, double height, const Xml& style, const Xml& shapes) {
  return xml(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{0}' height='{1}' viewBox='0 0 {0} {1}'{2}>\n"
      "{3}</svg>\n",
      width, height, after_a_space(style), shapes);
}

Xml picture(const Length& width, const Length& height, const Xml& style, const Xml& shapes) {
  return xml("<svg width='{}' height='{}'{}>{}</svg>", width.text(), height.text(),
             after_a_space(style), shapes);
}

Xml line(const Point& from, const Point& to, const Xml& style) {
  return xml("<line x1='{}' y1='{}' x2='{}' y2='{}'{}/>", from.x.text(), from.y.text(), to.x.text(),
             to.y.text(), after_a_space(style));
}

Xml circle(const Point& centre, int radius, const Xml& style, std::string_view hint) {
  const Xml start = xml("<circle cx='{}' cy='{}' r='{}'{}", centre.x.text(), centre.y.text(),
                        radius, after_a_space(style));
  return hint.empty() ? xml("{}/>", start) : xml("{}>{}</circle>", start, tooltip(hint));
}

Xml rectangle(const Length& width, const Length& height, const Xml& style) {
  return xml("<rect width='{}' height='{}'{}/>", width.text(), height.text(), after_a_space(style));
}

Xml path(std::string_view steps, const Xml& style) {
  return xml("<path d='{}'{}/>", steps, after_a_space(style));
}

Xml text(const Point& place, std::string_view anchor, std::string_view words, const Xml& style) {
  return xml("<text x='{}' y='{}' text-anchor='{}'{}>{}</text>", place.x.text(), place.y.text(),
             anchor, after_a_space(style), words);
}

Xml tooltip(std::string_view words) { return xml("<title>{}</title>", words); }

Xml stretched_curve(std::span<const std::pair<double, double>> corners, const Xml& style) {
  Xml points;
  for (const auto& [x, y] : corners) points += xml("{:.1f},{:.1f} ", x, y);
  return xml(
      "<svg viewBox='0 0 100 100' preserveAspectRatio='none'><polyline points='{}'{}/></svg>",
      points, after_a_space(style));
}

}  // namespace kvassay::support::svg
