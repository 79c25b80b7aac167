// The page's pictures. They stretch to any width, and their text keeps its size.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "bench/comparison.h"
#include "campaign/state/night_summary.h"
#include "support/xml.h"

namespace kvassay::cli::report {

struct Point {
  int64_t night;
  double value;
};

enum class Scale : uint8_t { kCount, kPercent };

// Of points in the order of their nights. A chart is empty without one, and a sparkline without
// two.
Xml trend_chart(std::string_view title, const std::vector<Point>& points, Scale scale);
Xml sparkline(const std::vector<Point>& points);

Xml share_bar(int64_t part, int64_t whole);

// A mark for each of the latest nights.
Xml verdict_strip(const std::vector<PastNight>& trend);
Xml history_strip(const std::vector<Sighting>& history, int64_t tonight);

// "bad" only for a slowdown that becomes a finding.
std::string_view tone_of(const bench::Change& change);

// Ratios to a baseline, on a logarithmic axis that all rows of a table share.
class RatioAxis {
 public:
  RatioAxis(const std::vector<bench::Change>& changes, double threshold);

  Xml labels() const;
  Xml row(const bench::Change& change) const;  // The ratio, its noise, and the threshold's band.

 private:
  double percent_of(double log_ratio) const;

  double log_threshold_;
  double log_reach_;
};

}  // namespace kvassay::cli::report
