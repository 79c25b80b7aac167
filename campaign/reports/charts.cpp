#include "campaign/reports/charts.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "campaign/reports/wording.h"
#include "support/text.h"
#include "support/xml.h"

namespace kvassay::campaign::report {
namespace {

using support::Xml;
using support::xml;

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

Xml curve(const std::vector<Point>& points, double low, double high) {
  Xml corners;
  for (const Point& point : points)
    corners += xml("{:.1f},{:.1f} ", x_of(point, points), 100 - place(point.value, low, high));
  return xml(
      "<svg viewBox='0 0 100 100' preserveAspectRatio='none'>"
      "<polyline class='curve' points='{}'/></svg>",
      corners);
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
  const auto y_of = [&](double value) { return 100 - place(value, ticks.low, ticks.high); };
  Xml body;
  for (int i = 0; ticks.low + i * ticks.step <= ticks.high; ++i) {
    const double value = ticks.low + i * ticks.step;
    body +=
        xml("<line class='grid' x2='100%' y1='{0:.1f}%' y2='{0:.1f}%'/>"
            "<text x='-8' y='{0:.1f}%' dy='4' text-anchor='end'>{1}</text>",
            y_of(value), value_text(value, scale));
  }
  const int64_t first = points.front().night;
  const int64_t last = points.back().night;
  for (int64_t night = last; night >= first; night -= (last - first) / 6 + 1) {
    body += xml("<text x='{:.1f}%' y='100%' dy='20' text-anchor='middle'>{}</text>",
                place(night, first, last), night);
  }
  body += curve(points, ticks.low, ticks.high);
  for (const Point& point : points) {
    body += xml(
        "<circle class='dot' cx='{:.1f}%' cy='{:.1f}%' r='{}'><title>Night {}: {}</title></circle>",
        x_of(point, points), y_of(point.value),
        point.night == last                 ? 4
        : std::ssize(points) > kStripNights ? 1
                                            : 2,
        point.night, value_text(point.value, scale));
  }
  return xml(
      "<figure class='trend'><figcaption>{0}</figcaption><svg width='100%' height='140' role='img' "
      "aria-label='{0}: from {1} to {2}'>{3}</svg></figure>\n",
      title, value_text(points.front().value, scale), value_text(points.back().value, scale), body);
}

Xml sparkline(const std::vector<Point>& points) {
  if (points.size() < 2) return {};
  const auto [least, most] = std::ranges::minmax(points, {}, &Point::value);
  // At least a fifth of the value from bottom to top, so that a steady time draws a level line.
  const double middle = (least.value + most.value) / 2;
  const double reach = std::max(most.value - middle, middle / 10);
  return xml(
      "<svg class='spark' width='90' height='18' role='img'><title>{} to {} us over {} "
      "nights</title>{}"
      "<circle class='dot' cx='100%' cy='{:.1f}%' r='2'/></svg>",
      support::figure(least.value), support::figure(most.value), points.size(),
      curve(points, middle - reach, middle + reach),
      100 - place(points.back().value, middle - reach, middle + reach));
}

Xml share_bar(int64_t part, int64_t whole) {
  return xml(
      "<svg class='bar' width='90' height='8' aria-hidden='true'><rect class='band' width='100%' "
      "height='8'/><rect class='dot' width='{:.1f}%' height='8'/></svg>",
      whole > 0 ? std::clamp(place(part, 0, whole), 0.0, 100.0) : 0.0);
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
  return change.subject == bench::kOurs ? "bad" : "warn";
}

RatioAxis::RatioAxis(const std::vector<bench::Change>& changes, double threshold)
    : log_threshold_(std::log1p(threshold)), log_reach_(std::max(2 * log_threshold_, 0.1)) {
  // One wild ratio must not squeeze the others into a line, so it sits at the edge.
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
  return xml(
      "<svg class='ratio {}' width='100%' height='20' aria-hidden='true'>"
      "<rect class='band' x='{:.1f}%' width='{:.1f}%' height='20'/>"
      "<line class='level' x1='50%' x2='50%' y2='20'/>"
      "<line class='noise' x1='{:.1f}%' x2='{:.1f}%' y1='10' y2='10'/>"
      "<circle cx='{:.1f}%' cy='10' r='4'/></svg>",
      tone_of(change), percent_of(-log_threshold_), 2 * (percent_of(log_threshold_) - 50),
      percent_of(ratio - change.noise), percent_of(ratio + change.noise), percent_of(ratio));
}

}  // namespace kvassay::campaign::report
