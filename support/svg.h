// Draws the shapes that charts are made of, as SVG.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "support/xml.h"

namespace kvassay::support::svg {

// A coordinate or a size.
class Length {
 public:
  Length(int pixels) : text_(std::to_string(pixels)) {}
  Length(double) = delete;  // Deleted, so that a fraction is never silently cut off.
  static Length pixels(double value, int decimals = 1);
  static Length percent(double value, int decimals = 1);  // Of the picture's width or height.

  const std::string& text() const { return text_; }

 private:
  explicit Length(std::string text) : text_(std::move(text)) {}

  std::string text_;
};

struct Point {
  Length x;
  Length y;
};

// In all of these, `style` holds any further attributes, such as xml("class='dot'").

// A whole SVG file, and a picture for the inside of an HTML page.
Xml document(double width, double height, const Xml& style, const Xml& shapes);
Xml picture(const Length& width, const Length& height, const Xml& style, const Xml& shapes);

Xml line(const Point& from, const Point& to, const Xml& style);
// `hint` shows when the pointer rests on the circle.
Xml circle(const Point& centre, int radius, const Xml& style, std::string_view hint = "");
Xml rectangle(const Length& width, const Length& height, const Xml& style);
Xml path(std::string_view steps, const Xml& style);  // `steps` is in SVG's own path language.
// `anchor` is "start", "middle" or "end".
Xml text(const Point& place, std::string_view anchor, std::string_view words,
         const Xml& style = {});
Xml tooltip(std::string_view words);

// A line through these corners, whose coordinates run from 0 to 100 across the enclosing picture.
Xml stretched_curve(std::span<const std::pair<double, double>> corners, const Xml& style);

}  // namespace kvassay::support::svg
