// Draws each workload's floor, our time and the peer's time on one logarithmic axis.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "bench/report.h"
#include "support/svg.h"

namespace kvassay::bench {
namespace {

namespace svg = support::svg;
using support::Xml;
using support::xml;
using svg::Length;

constexpr double kLeft = 220;
constexpr double kAxisWidth = 560;
constexpr double kWidth = kLeft + kAxisWidth + 80;
constexpr double kTop = 70;
constexpr double kLineHeight = 15;
constexpr std::string_view kOurColour = "#0b62c4";
constexpr std::string_view kPeerColour = "#d9730d";

// The file has a line for each shape, so that two versions of it can be compared.
Xml on_a_line(const Xml& shape) { return xml("{}\n", shape); }

Xml text(double x, double y, std::string_view words, std::string_view anchor = "start") {
  return on_a_line(svg::text({Length::pixels(x, 0), Length::pixels(y + 4, 0)}, anchor,
                             support::escaped(words, support::Markup::kPlain)));
}

Xml line(double x1, double y1, double x2, double y2, std::string_view colour) {
  return on_a_line(svg::path(fmt::format("M{:.1f} {:.1f}L{:.1f} {:.1f}", x1, y1, x2, y2),
                             xml("stroke='{}' stroke-width='1.5'", colour)));
}

Xml our_mark(double x, double y) {
  return on_a_line(
      svg::circle({Length::pixels(x), Length::pixels(y)}, 4, xml("fill='{}'", kOurColour)));
}

Xml peer_mark(double x, double y) {
  return on_a_line(svg::path(fmt::format("M{:.1f} {:.1f}l5 5l-5 5l-5 -5z", x, y - 5),
                             xml("fill='{}'", kPeerColour)));
}

Xml floor_mark(double x, double y) { return line(x, y - 6, x, y + 6, "#222"); }

struct Entry {
  const Row* row;
  Headline headline;
  double floor;
};

Xml legend(const Results& results) {
  Xml marks =
      text(10, 14, "Time of a call on " + (results.gpu.empty() ? results.cpu : results.gpu)) +
      floor_mark(kLeft, 34) + text(kLeft + 8, 34, "floor") + our_mark(kLeft + 70, 34) +
      text(kLeft + 80, 34, results.plugin.empty() ? kOurs : "the fastest kernel");
  if (results.peer.empty()) return marks;
  const bool has_other_peers =
      std::ranges::count(results.rows, "", &Row::peer) < std::ssize(results.rows);
  return marks + peer_mark(kLeft + 160, 34) +
         text(kLeft + 170, 34,
              results.peer + (has_other_peers ? ", or for attention the fastest peer" : "")) +
         text(kWidth - 10, kTop - 14, "ratio", "end");
}

}  // namespace

std::string chart(const Results& results) {
  std::vector<Entry> entries;
  std::vector<double> times;
  for (const Row& row : results.rows) {
    const Headline headline = Headline::of(row, results);
    if (headline.ours == nullptr || !results.ceilings) continue;
    entries.push_back({&row, headline, results.ceilings->floor_of(row.work)});
    times.insert(times.end(), {entries.back().floor, headline.ours->median()});
    if (headline.peer != nullptr) times.push_back(headline.peer->median());
  }
  if (entries.empty()) throw std::invalid_argument("these results have no GPU times to chart");

  const double low = std::log10(std::ranges::min(times)) - 0.15;
  const double high = std::log10(std::ranges::max(times)) + 0.15;
  const auto x_of = [&](double time) {
    return kLeft + kAxisWidth * (std::log10(time) - low) / (high - low);
  };
  const double bottom = kTop + kLineHeight * static_cast<double>(entries.size());
  Xml body = legend(results);
  for (auto power = static_cast<int>(std::ceil(low)); power <= high; ++power) {
    const double time = std::pow(10, power);
    body += line(x_of(time), kTop - 6, x_of(time), bottom, "#e4e4e4");
    body += text(x_of(time), kTop - 14,
                 power < 3 ? fmt::format("{:g} us", time) : fmt::format("{:g} ms", time / 1e3),
                 "middle");
  }
  double y = kTop + kLineHeight / 2;
  for (const auto& [row, headline, floor] : entries) {
    const double ours = x_of(headline.ours->median());
    body += text(kLeft - 10, y, row->workload, "end") + line(kLeft, y, ours, y, "#f0f0f0");
    if (const std::optional<double> speed_up = headline.speed_up()) {
      const double peer = x_of(headline.peer->median());
      body += line(ours, y, peer, y, "#b8b8b8") + peer_mark(peer, y) +
              text(kWidth - 10, y, support::figure(*speed_up) + "x", "end");
    }
    body += our_mark(ours, y) + floor_mark(x_of(floor), y);
    y += kLineHeight;
  }
  const double height = bottom + 10;
  const Xml paper = on_a_line(
      svg::rectangle(Length::pixels(kWidth, 0), Length::pixels(height, 0), xml("fill='#fff'")));
  return svg::document(kWidth, height, xml("font-family='sans-serif' font-size='11' fill='#222'"),
                       paper + body)
      .source();
}

}  // namespace kvassay::bench
