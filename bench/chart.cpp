// A line for each workload, on a logarithmic axis: its floor, our time and the peer's.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "bench/report.h"

namespace kvassay::bench {
namespace {

constexpr double kLeft = 220;
constexpr double kAxisWidth = 560;
constexpr double kWidth = kLeft + kAxisWidth + 80;
constexpr double kTop = 70;
constexpr double kLineHeight = 15;
constexpr std::string_view kOurColour = "#0b62c4";
constexpr std::string_view kPeerColour = "#d9730d";

std::string text(double x, double y, std::string_view words, std::string_view anchor = "start") {
  std::string safe;
  for (const char letter : support::escaped(words, support::Markup::kPlain)) {
    const bool is_markup = letter == '<' || letter == '>' || letter == '&';
    safe += is_markup ? fmt::format("&#{};", int{letter}) : std::string(1, letter);
  }
  return fmt::format("<text x='{:.0f}' y='{:.0f}' text-anchor='{}'>{}</text>\n", x, y + 4, anchor,
                     safe);
}

std::string line(double x1, double y1, double x2, double y2, std::string_view colour) {
  return fmt::format("<path d='M{:.1f} {:.1f}L{:.1f} {:.1f}' stroke='{}' stroke-width='1.5'/>\n",
                     x1, y1, x2, y2, colour);
}

std::string our_mark(double x, double y) {
  return fmt::format("<circle cx='{:.1f}' cy='{:.1f}' r='4' fill='{}'/>\n", x, y, kOurColour);
}
std::string peer_mark(double x, double y) {
  return fmt::format("<path d='M{:.1f} {:.1f}l5 5l-5 5l-5 -5z' fill='{}'/>\n", x, y - 5,
                     kPeerColour);
}
std::string floor_mark(double x, double y) { return line(x, y - 6, x, y + 6, "#222"); }

struct Entry {
  const Row* row;
  Headline headline;
  double floor;
};

std::string legend(const Results& results) {
  std::string marks = text(10, 14, "Time of a call on " + results.gpu) + floor_mark(kLeft, 34) +
                      text(kLeft + 8, 34, "floor") + our_mark(kLeft + 70, 34) +
                      text(kLeft + 80, 34, kOurs);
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
  std::string body = legend(results);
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
  return fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{0}' height='{1}' viewBox='0 0 {0} {1}' "
      "font-family='sans-serif' font-size='11' fill='#222'>\n"
      "<rect width='{0}' height='{1}' fill='#fff'/>\n{2}</svg>\n",
      kWidth, bottom + 10, body);
}

}  // namespace kvassay::bench
