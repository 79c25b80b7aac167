#include "bench/report.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

namespace kvassay::bench {
namespace {

std::string time_of(const Timing* timing) {
  return timing != nullptr ? support::figure(timing->median()) : "";
}

std::string time_and_spread_of(const Timing* timing) {
  if (timing == nullptr) return "";
  return fmt::format("{} ±{:.0f}%", time_of(timing), 100 * timing->spread());
}

// Formats our time and the peer's, for a clock other than the headline's.
std::string pair_of(const Row& row, const Results& results, std::string_view clock) {
  const Timing* ours = row.find(kOurs, clock);
  const Timing* peer = row.find(results.peer, clock);
  if (ours == nullptr || ours == Headline::of(row, results).ours) return "";
  return time_of(ours) + (peer != nullptr ? " / " + time_of(peer) : "");
}

bool has_target(const Row& row, const Results& results) {
  return has_targets(results) || !row.peer.empty();
}

bool has_several_peers(const Row& row) { return !row.peer.empty() && row.peer != harness::kFloor; }

const Timing* fastest_peer(const Row& row) {
  const Timing* fastest = nullptr;
  for (const Timing& timing : row.timings) {
    if (timing.subject == kOurs || timing.clock != kWarm) continue;
    if (fastest == nullptr || timing.median() < fastest->median()) fastest = &timing;
  }
  return fastest;
}

std::optional<double> share_of_floor(const Row& row, const Results& results) {
  const Timing* ours = Headline::of(row, results).ours;
  if (ours == nullptr || !results.ceilings) return std::nullopt;
  return results.ceilings->floor_of(row.work) / ours->median();
}

std::optional<double> ratio_of(const Row& row, const Results& results) {
  return row.peer == harness::kFloor ? share_of_floor(row, results)
                                     : Headline::of(row, results).speed_up();
}

// Whatever peer its own target names, a row with several must also match the fastest of them.
bool is_too_slow(const Row& row, const Results& results) {
  constexpr double kNearTheFloor = 1 / 1.03;
  const std::optional<double> ratio = ratio_of(row, results);
  if (!has_several_peers(row)) return ratio.value_or(row.target) < row.target;
  if (share_of_floor(row, results).value_or(0) >= kNearTheFloor) return false;
  if (row.peer == harness::kFastest) return ratio.value_or(row.target) < row.target;
  const Headline named{row.find(kOurs, kWarm), row.find(row.peer, kWarm)};
  return ratio.value_or(1) < 1 || named.speed_up().value_or(row.target) < row.target;
}

std::optional<double> error_over_flash(const Row& row) {
  const Timing* ours = row.find(kOurs, kWarm);
  const Timing* flash = row.find("flash-attention", kWarm);
  if (ours == nullptr || flash == nullptr || flash->error == 0) return std::nullopt;
  return ours->error / flash->error;
}

bool is_short(const Row& row, const Results& results) {
  constexpr double kMostErrorOverFlash = 2;
  return has_target(row, results) &&
         (is_too_slow(row, results) || error_over_flash(row).value_or(0) > kMostErrorOverFlash);
}

std::string target_text(const Row& row, const Results& results) {
  if (!has_target(row, results) || !ratio_of(row, results)) return "";
  const bool names_a_peer = has_several_peers(row) && row.peer != harness::kFastest;
  const std::string own = fmt::format("{:.4g}x{}{}", std::round(100 * row.target) / 100,
                                      row.peer.empty() ? "" : " ", row.peer);
  const std::string both = row.target > 1 ? "1x fastest, " + own : "1x fastest";
  return (is_short(row, results) ? "SHORT of " : "") + (names_a_peer ? both : own);
}

// The rows that each have several peers.
support::Table table_with_peers(const Results& results) {
  std::set<std::string> peers;
  for (const Row& row : results.rows) {
    for (const Timing& timing : row.timings) {
      if (!row.peer.empty() && timing.subject != kOurs) peers.insert(timing.subject);
    }
  }
  const auto is_attention = [](const Row& row) { return row.work.flops > 0; };
  const bool has_attention = std::ranges::any_of(results.rows, is_attention);
  support::Table table{
      {has_attention ? "Attention, times in us" : "Times in us", "Ours", "TFLOP/s"}};
  table[0].insert(table[0].end(), peers.begin(), peers.end());
  table[0].insert(table[0].end(), {"Floor", "Ratio", "Target", "Error"});
  const auto times = [](std::optional<double> ratio) {
    return ratio ? support::figure(*ratio) + "x" : "";
  };
  for (const Row& row : results.rows) {
    if (row.peer.empty()) continue;
    const Timing* ours = row.find(kOurs, kWarm);
    const auto flops = static_cast<double>(row.work.flops);
    std::vector<std::string> cells{
        row.workload, time_and_spread_of(ours),
        ours != nullptr && flops > 0 ? support::figure(flops / ours->median() / 1e6) : ""};
    for (const std::string& peer : peers)
      cells.push_back(time_and_spread_of(row.find(peer, kWarm)));
    cells.insert(
        cells.end(),
        {results.ceilings ? support::figure(results.ceilings->floor_of(row.work)) : "",
         times(ratio_of(row, results)), target_text(row, results), times(error_over_flash(row))});
    table.push_back(cells);
  }
  return table;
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
          speed_up ? support::figure(*speed_up) + "x" : "",
          target_text(row, results),
          has_floor ? support::figure(floor) : "",
          has_floor ? fmt::format("{:.0f}%", 100 * floor / headline.ours->median()) : "",
          main != nullptr && bytes > 0 ? support::figure(bytes / main->median() / 1e3) : "",
          pair_of(row, results, kFlushed),
          pair_of(row, results, kWall),
          results.gpu.empty() ? time_and_spread_of(reference) : time_of(reference)};
}

// Returns the subject's timing on the clock that says most about it.
const Timing* best_timing(const Row& row, std::string_view subject) {
  const Timing* warm = row.find(subject, kWarm);
  return warm != nullptr ? warm : row.find(subject, kWall);
}

const Timing* fastest_kernel(const Row& row) {
  const Timing* fastest = nullptr;
  for (const Timing& timing : row.timings) {
    const Timing* best = best_timing(row, timing.subject);
    if (best != nullptr && (fastest == nullptr || best->median() < fastest->median()))
      fastest = best;
  }
  return fastest;
}

// A line for each of a plug-in's kernels on each workload.
support::Table plugin_table(const Results& results) {
  support::Table table{{"Workload, times in us", "Kernel", "Time", "Over the fastest", "Floor",
                        "Share", "GB/s", "Flushed", "Wall"}};
  for (const Row& row : results.rows) {
    for (const Timing& timing : row.timings) {
      if (&timing != best_timing(row, timing.subject)) continue;
      const double time = timing.median();
      const double floor = results.ceilings ? results.ceilings->floor_of(row.work) : 0;
      table.push_back({row.workload, timing.subject, time_and_spread_of(&timing),
                       support::figure(time / fastest_kernel(row)->median()) + "x",
                       support::figure(floor), fmt::format("{:.0f}%", 100 * floor / time),
                       support::figure(static_cast<double>(row.work.device_bytes) / time / 1e3),
                       time_of(row.find(timing.subject, kFlushed)),
                       timing.clock == kWall ? "" : time_of(row.find(timing.subject, kWall))});
    }
  }
  return table;
}

std::string command_line(const Results& results, support::Markup markup) {
  const std::string origin = fmt::format("from {}, on {}", results.caller, results.date);
  if (markup == support::Markup::kMarkdown && !results.command.empty()) {
    return fmt::format("- Command: {}, {}\n", support::code_span(results.command),
                       support::escaped(origin, markup));
  }
  const std::string command = results.command.empty() ? "one that did not finish" : results.command;
  return support::render_list({fmt::format("Command: {}, {}", command, origin)}, markup);
}

std::vector<std::string> setting_of(const Results& results) {
  std::vector<std::string> versions;
  versions.reserve(results.versions.size());
  for (const auto& [name, version] : results.versions)
    versions.push_back(fmt::format("{} {}", name, version));
  return {"GPU: " + (!results.gpu.empty()    ? results.gpu
                     : results.has_kernels() ? "none; the kernels run on the CPU"
                                             : "none, so only the reference was timed"),
          "CPU: " + results.cpu +
              (results.threads > 0 ? fmt::format(", with {} threads", results.threads) : ""),
          fmt::format("Versions: {}", fmt::join(versions, ", "))};
}

std::vector<std::string> limits_of(const Results& results) {
  std::vector<std::string> lines;
  if (results.ceilings && results.gpu.empty()) {
    double cached = 0;
    for (const auto& [bytes, speed] : results.ceilings->cached_bytes_a_microsecond)
      cached = std::max(cached, speed);
    lines.push_back(fmt::format(
        "Measured limit: {} GB/s of memory{}, for one thread",
        support::figure(results.ceilings->device_bytes_a_microsecond / 1e3),
        cached > 0 ? fmt::format(" and up to {} GB/s in its caches", support::figure(cached / 1e3))
                   : ""));
  } else if (const auto& ceilings = results.ceilings) {
    lines.push_back(fmt::format(
        "Measured limits: {} us a launch, {} ns a mix, {} GB/s of memory, {} GB/s to the host",
        support::figure(ceilings->launch), support::figure(1e3 * ceilings->mix),
        support::figure(ceilings->device_bytes_a_microsecond / 1e3),
        support::figure(ceilings->host_bytes_a_microsecond / 1e3)));
  }
  return lines;
}

std::vector<std::string> remarks_on(const Results& results) {
  std::vector<std::string> lines;
  int64_t paired = 0;
  int64_t met = 0;
  std::map<std::string, std::vector<double>> logs_by_family;
  for (const Row& row : results.rows) {
    for (const auto& [subject, why, has_failed] : row.omissions) {
      lines.push_back(fmt::format("{}: {} {}: {}", row.workload, subject,
                                  has_failed ? "FAILED its check" : "was not timed", why));
    }
    if (!has_target(row, results) || !ratio_of(row, results)) continue;
    if (has_several_peers(row))
      logs_by_family[row.workload.substr(0, row.workload.find('/'))].push_back(
          std::log(ratio_of(row, results).value_or(1)));
    ++paired;
    met += is_short(row, results) ? 0 : 1;
  }
  for (const auto& [family, logs] : logs_by_family) {
    if (logs.size() < 2) continue;
    const double sum = std::accumulate(logs.begin(), logs.end(), 0.0);
    lines.push_back(fmt::format(
        "The {} rows against the fastest peer of each: a geometric mean of {}x over {} rows",
        family, support::figure(std::exp(sum / static_cast<double>(logs.size()))), logs.size()));
  }
  if (paired > 0)
    lines.push_back(fmt::format("Targets met: {} of the {} timed on both sides", met, paired));
  return lines;
}

}  // namespace

Headline Headline::of(const Row& row, const Results& results) {
  if (!results.plugin.empty()) return {fastest_kernel(row), nullptr};
  for (const std::string_view clock : {kWarm, kWall}) {
    const Headline both{row.find(kOurs, clock),
                        row.peer.empty() ? row.find(results.peer, clock) : fastest_peer(row)};
    if (both.speed_up()) return both;
  }
  const Timing* ours = best_timing(row, kOurs);
  return {ours, ours == nullptr ? best_timing(row, results.peer) : nullptr};
}

std::optional<double> Headline::speed_up() const {
  if (ours == nullptr || peer == nullptr) return std::nullopt;
  return peer->median() / ours->median();
}

std::string report(const Results& results, support::Markup markup) {
  support::Table table{{"Workload, times in us", "Ours", results.peer, "Ratio", "Target", "Floor",
                        "Share", "GB/s", "Flushed", "Wall", "Reference"}};
  for (const Row& row : results.rows) {
    if (row.peer.empty()) table.push_back(cells_of(row, results));
  }
  if (!results.plugin.empty()) table = plugin_table(results);
  std::string text = support::render_list(setting_of(results), markup) +
                     command_line(results, markup) +
                     support::render_list(limits_of(results), markup);
  for (const std::string& part : {support::render(table, results.plugin.empty() ? 1 : 2, markup),
                                  support::render(table_with_peers(results), 1, markup),
                                  support::render_list(remarks_on(results), markup)}) {
    if (!part.empty()) text += "\n" + part;
  }
  return text;
}

}  // namespace kvassay::bench
