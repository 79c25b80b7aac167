#include "bench/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace kvassay::bench {
namespace {

std::string time_of(const Timing* timing) {
  return timing != nullptr ? figure(timing->median()) : "";
}

std::string time_and_spread_of(const Timing* timing) {
  if (timing == nullptr) return "";
  return fmt::format("{} ±{:.0f}%", time_of(timing), 100 * timing->spread());
}

// Ours and the peer's, by a clock that is not the headline's.
std::string pair_of(const Row& row, const Results& results, std::string_view clock) {
  const Timing* ours = row.find(kOurs, clock);
  const Timing* peer = row.find(results.peer, clock);
  if (ours == nullptr || ours == Headline::of(row, results).ours) return "";
  return time_of(ours) + (peer != nullptr ? " / " + time_of(peer) : "");
}

bool is_short(const Row& row, const Results& results) {
  return has_targets(results) &&
         Headline::of(row, results).speed_up().value_or(row.target) < row.target;
}

std::vector<std::string> cells_of(const Row& row, const Results& results) {
  const Headline headline = Headline::of(row, results);
  const Timing* reference = row.find(kReference, kWall);
  const Timing* main = results.gpu.empty() ? reference : headline.ours;
  const auto bytes = static_cast<double>(std::max(row.work.device_bytes, row.work.host_bytes));
  const std::optional<double> speed_up = headline.speed_up();
  const bool has_floor = results.ceilings && headline.ours != nullptr;
  const double floor = results.ceilings ? results.ceilings->floor_of(row.work) : 0;
  const bool is_by_wall = headline.ours != nullptr && headline.ours->clock == kWall;
  return {row.workload + (is_by_wall ? " (wall)" : ""),
          time_and_spread_of(headline.ours),
          time_and_spread_of(headline.peer),
          speed_up ? figure(*speed_up) + "x" : "",
          speed_up && has_targets(results)
              ? fmt::format("{}{:.4g}x", is_short(row, results) ? "SHORT of " : "",
                            std::round(100 * row.target) / 100)
              : "",
          has_floor ? figure(floor) : "",
          has_floor ? fmt::format("{:.0f}%", 100 * floor / headline.ours->median()) : "",
          main != nullptr && bytes > 0 ? figure(bytes / main->median() / 1e3) : "",
          pair_of(row, results, kFlushed),
          pair_of(row, results, kWall),
          results.gpu.empty() ? time_and_spread_of(reference) : time_of(reference)};
}

std::vector<std::string> setting_of(const Results& results) {
  std::vector<std::string> versions;
  versions.reserve(results.versions.size());
  for (const auto& [name, version] : results.versions)
    versions.push_back(fmt::format("{} {}", name, version));
  std::vector<std::string> lines{
      "GPU: " + (results.gpu.empty() ? "none, so only the reference was timed" : results.gpu),
      "CPU: " + results.cpu +
          (results.threads > 0 ? fmt::format(", with {} threads", results.threads) : ""),
      fmt::format("Versions: {}", fmt::join(versions, ", ")),
      fmt::format("Command: {}, from {}, on {}", results.command, results.caller, results.date)};
  if (const auto& limits = results.ceilings) {
    lines.push_back(fmt::format(
        "Measured limits: {} us a launch, {} ns a mix, {} GB/s of memory, {} GB/s to the host",
        figure(limits->launch), figure(1e3 * limits->mix),
        figure(limits->device_bytes_a_microsecond / 1e3),
        figure(limits->host_bytes_a_microsecond / 1e3)));
  }
  return lines;
}

std::vector<std::string> remarks_on(const Results& results) {
  std::vector<std::string> lines;
  int64_t paired = 0;
  int64_t met = 0;
  for (const Row& row : results.rows) {
    for (const auto& [subject, why, has_failed] : row.omissions) {
      lines.push_back(fmt::format("{}: {} {}: {}", row.workload, subject,
                                  has_failed ? "FAILED its check" : "was not timed", why));
    }
    if (!Headline::of(row, results).speed_up()) continue;
    ++paired;
    met += is_short(row, results) ? 0 : 1;
  }
  if (has_targets(results))
    lines.push_back(fmt::format("Targets met: {} of the {} timed on both sides", met, paired));
  return lines;
}

}  // namespace

Headline Headline::of(const Row& row, const Results& results) {
  for (const std::string_view clock : {kWarm, kWall}) {
    const Headline both{row.find(kOurs, clock), row.find(results.peer, clock)};
    if (both.speed_up()) return both;
  }
  const auto best = [&](std::string_view subject) {
    const Timing* warm = row.find(subject, kWarm);
    return warm != nullptr ? warm : row.find(subject, kWall);
  };
  return {best(kOurs), best(kOurs) == nullptr ? best(results.peer) : nullptr};
}

std::optional<double> Headline::speed_up() const {
  if (ours == nullptr || peer == nullptr) return std::nullopt;
  return peer->median() / ours->median();
}

std::string report(const Results& results, Markup markup) {
  Table table{{"Workload, times in us", "Ours", results.peer, "Ratio", "Target", "Floor", "Share",
               "GB/s", "Flushed", "Wall", "Reference"}};
  for (const Row& row : results.rows) table.push_back(cells_of(row, results));
  const std::string remarks = render_list(remarks_on(results), markup);
  return fmt::format("{}\n{}{}{}", render_list(setting_of(results), markup),
                     render(table, 1, markup), remarks.empty() ? "" : "\n", remarks);
}

}  // namespace kvassay::bench
