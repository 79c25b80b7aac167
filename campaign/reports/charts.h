// Draws the charts of the HTML report. They stretch to any width, and their text keeps its size.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "bench/comparison.h"
#include "campaign/state/night_summary.h"
#include "support/xml.h"

namespace kvassay::campaign::report {

struct Point {
  int64_t night;
  double value;
};

enum class Scale : uint8_t { kCount, kPercent };

// `points` must be in the order of their nights. A chart needs at least one point and a sparkline
// two, or else the result is empty.
support::Xml trend_chart(std::string_view title, const std::vector<Point>& points, Scale scale);
support::Xml sparkline(const std::vector<Point>& points);

support::Xml share_bar(int64_t part, int64_t whole);

// A mark for each of the latest nights.
support::Xml verdict_strip(const std::vector<PastNight>& trend);
support::Xml history_strip(const std::vector<Sighting>& history, int64_t tonight);

// Returns the style sheet's class for a change. It is "bad" only for a slowdown that becomes a
// finding.
std::string_view tone_of(const bench::Change& change);

// Ratios to a baseline, on a logarithmic axis that all rows of a table share.
class RatioAxis {
 public:
  RatioAxis(const std::vector<bench::Change>& changes, double threshold);

  support::Xml labels() const;
  // The ratio, its noise, and the threshold's band.
  support::Xml row(const bench::Change& change) const;

 private:
  double percent_of(double log_ratio) const;

  double log_threshold_;
  double log_reach_;
};

}  // namespace kvassay::campaign::report
