#include "campaign/reports/charts.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "campaign/reports/wording.h"
#include "support/svg.h"
#include "support/text.h"

namespace kvassay::campaign::report {
namespace {

namespace svg = support::svg;
using support::Xml;
using support::xml;
using svg::Length;

constexpr int64_t kStripNights = 30;

// Where `value` lies from `low` to `high`, in percent.
double place(double value, double low, double high) {
  return high > low ? 100 * (value - low) / (high - low) : 50;
}

// Round numbers that enclose the values, in a few steps.
struct Ticks {
  Ticks(const std::vector<Point>& points, Scale scale) {
    const auto [least, most] = std::ranges::minmax(points, {}, &Point::value);
    const double from = scale == Scale::kCount ? 0 : std::max(least.value - 1, 0.0);
    const double to = scale == Scale::kCount ? std::max(most.value, 1.0) : 100;
    const double rough = std::max((to - from) / 4, 1.0);
    const double power = std::pow(10, std::floor(std::log10(rough)));
    step = power * (rough <= power ? 1 : rough <= 2 * power ? 2 : rough <= 5 * power ? 5 : 10);
    low = step * std::floor(from / step);
    high = step * std::ceil(to / step);
  }

  double step;
  double low;
  double high;
};

std::string value_text(double value, Scale scale) {
  return scale == Scale::kPercent ? fmt::format("{:g}%", std::floor(10 * value) / 10)
                                  : support::with_commas(std::llround(value));
}

double x_of(const Point& point, const std::vector<Point>& points) {
  return place(point.night, points.front().night, points.back().night);
}

Xml of_class(std::string_view name) { return xml("class='{}'", name); }

Xml curve(const std::vector<Point>& points, double low, double high) {
  std::vector<std::pair<double, double>> corners;
  corners.reserve(points.size());
  for (const Point& point : points)
    corners.emplace_back(x_of(point, points), 100 - place(point.value, low, high));
  return svg::stretched_curve(corners, of_class("curve"));
}

Xml mark(std::string_view tone, std::string_view sign, int64_t night, std::string_view words) {
  return xml("<span class='{}' title='Night {}: {}'>{}</span>", tone, night, words, sign);
}

Xml strip(const Xml& marks, int64_t first, int64_t last, std::string_view key) {
  const std::string nights =
      first == last ? fmt::format("Night {}", last) : fmt::format("Nights {} to {}", first, last);
  return xml("<div class='strip'>{}</div><p class='note'>{}: {}</p>", marks, nights, key);
}

double log_ratio(const bench::Change& change) {
  return std::log(change.new_time / change.old_time);
}

}  // namespace

Xml trend_chart(std::string_view title, const std::vector<Point>& points, Scale scale) {
  if (points.empty()) return {};
  const Ticks ticks(points, scale);
  const auto y_of = [&](double value) {
    return Length::percent(100 - place(value, ticks.low, ticks.high));
  };
  const Length whole = Length::percent(100, 0);
  Xml body;
  for (int i = 0; ticks.low + i * ticks.step <= ticks.high; ++i) {
    const double value = ticks.low + i * ticks.step;
    const Length y = y_of(value);
    body += svg::line({0, y}, {whole, y}, of_class("grid")) +
            svg::text({-8, y}, "end", value_text(value, scale), xml("dy='4'"));
  }
  const int64_t first = points.front().night;
  const int64_t last = points.back().night;
  for (int64_t night = last; night >= first; night -= (last - first) / 6 + 1) {
    body += svg::text({Length::percent(place(night, first, last)), whole}, "middle",
                      std::to_string(night), xml("dy='20'"));
  }
  body += curve(points, ticks.low, ticks.high);
  const int earlier_radius = std::ssize(points) > kStripNights ? 1 : 2;
  for (const Point& point : points) {
    body += svg::circle({Length::percent(x_of(point, points)), y_of(point.value)},
                        point.night == last ? 4 : earlier_radius, of_class("dot"),
                        fmt::format("Night {}: {}", point.night, value_text(point.value, scale)));
  }
  const Xml label =
      xml("role='img' aria-label='{}: from {} to {}'", title,
          value_text(points.front().value, scale), value_text(points.back().value, scale));
  return xml("<figure class='trend'><figcaption>{}</figcaption>{}</figure>\n", title,
             svg::picture(whole, 140, label, body));
}

Xml sparkline(const std::vector<Point>& points) {
  if (points.size() < 2) return {};
  const auto [least, most] = std::ranges::minmax(points, {}, &Point::value);
  // The vertical range is at least a fifth of the value, so that a steady time draws a level line.
  const double middle = (least.value + most.value) / 2;
  const double reach = std::max(most.value - middle, middle / 10);
  const std::string range = fmt::format("{} to {} us over {} nights", support::figure(least.value),
                                        support::figure(most.value), points.size());
  const double last_y = 100 - place(points.back().value, middle - reach, middle + reach);
  return svg::picture(
      90, 18, xml("class='spark' role='img'"),
      svg::tooltip(range) + curve(points, middle - reach, middle + reach) +
          svg::circle({Length::percent(100, 0), Length::percent(last_y)}, 2, of_class("dot")));
}

Xml share_bar(int64_t part, int64_t whole) {
  const double share = whole > 0 ? std::clamp(place(part, 0, whole), 0.0, 100.0) : 0.0;
  return svg::picture(90, 8, xml("class='bar' aria-hidden='true'"),
                      svg::rectangle(Length::percent(100, 0), 8, of_class("band")) +
                          svg::rectangle(Length::percent(share), 8, of_class("dot")));
}

Xml verdict_strip(const std::vector<PastNight>& trend) {
  if (trend.size() < 2) return {};
  const auto latest = std::span(trend).last(std::min(std::ssize(trend), kStripNights));
  Xml marks;
  for (const PastNight& past : latest) {
    const std::string words = fmt::format("{}, with {}\n{} {}", past.verdict,
                                          support::counted(past.open_findings, "open finding"),
                                          past.started, support::one_line(past.label));
    marks += past.verdict == NightSummary::kClean    ? mark("good", "✓", past.number, words)
             : past.verdict == NightSummary::kFailed ? mark("bad", "×", past.number, words)
                                                     : mark("warn", "!", past.number, words);
  }
  return strip(marks, latest.front().number, latest.back().number,
               "✓ clean, × failed, ! incomplete");
}

Xml history_strip(const std::vector<Sighting>& history, int64_t tonight) {
  if (history.empty()) return {};
  const int64_t first = std::clamp(history.front().night, tonight - kStripNights + 1, tonight);
  Xml marks;
  for (int64_t night = first; night <= tonight; ++night) {
    const auto found = std::ranges::find(history, night, &Sighting::night);
    const Sighting seen = found != history.end() ? *found : Sighting();
    marks += seen.runs == 0              ? mark("quiet", "·", night, outcome(seen))
             : seen.failures == 0        ? mark("good", "✓", night, outcome(seen))
             : seen.failures < seen.runs ? mark("warn", "~", night, outcome(seen))
                                         : mark("bad", "×", night, outcome(seen));
  }
  return strip(marks, first, tonight, "× failed, ~ failed at times, ✓ passed, · not checked");
}

std::string_view tone_of(const bench::Change& change) {
  using Verdict = bench::Change::Verdict;
  if (change.verdict < Verdict::kFaster) return "quiet";
  if (change.verdict == Verdict::kFaster) return "good";
  return change.subject == bench::kReference ? "warn" : "bad";
}

RatioAxis::RatioAxis(const std::vector<bench::Change>& changes, double threshold)
    : log_threshold_(std::log1p(threshold)), log_reach_(std::max(2 * log_threshold_, 0.1)) {
  // The axis is capped, so that one extreme ratio sits at its edge instead of squeezing all the
  // others together.
  for (const bench::Change& change : changes)
    log_reach_ = std::max(log_reach_, std::min(1.1 * std::abs(log_ratio(change)), std::log(2)));
}

double RatioAxis::percent_of(double log_ratio) const {
  return std::clamp(place(log_ratio, -log_reach_, log_reach_), 0.0, 100.0);
}

Xml RatioAxis::labels() const {
  return xml("<span class='axis'><span>{:.2f}</span><span>1</span><span>{:.2f}</span></span>",
             std::exp(-log_reach_), std::exp(log_reach_));
}

Xml RatioAxis::row(const bench::Change& change) const {
  const double ratio = log_ratio(change);
  const auto x_at = [&](double value) { return Length::percent(percent_of(value)); };
  const Length middle = Length::percent(50, 0);
  const Xml band = svg::rectangle(Length::percent(2 * (percent_of(log_threshold_) - 50)), 20,
                                  xml("class='band' x='{}'", x_at(-log_threshold_).text()));
  const Xml noise = svg::line({x_at(ratio - change.noise), 10}, {x_at(ratio + change.noise), 10},
                              of_class("noise"));
  return svg::picture(Length::percent(100, 0), 20,
                      xml("class='ratio {}' aria-hidden='true'", tone_of(change)),
                      band + svg::line({middle, 0}, {middle, 20}, of_class("level")) + noise +
                          svg::circle({x_at(ratio), 10}, 4, {}));
}

}  // namespace kvassay::campaign::report
