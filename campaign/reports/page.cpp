// The page: its verdict, its sections and their order.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "bench/report.h"
#include "campaign/reports/charts.h"
#include "campaign/reports/page_findings.h"
#include "campaign/reports/page_parts.h"
#include "campaign/reports/reports.h"
#include "campaign/reports/style_sheet.h"
#include "campaign/reports/wording.h"
#include "support/text.h"

namespace kvassay::campaign {
namespace report {
namespace {

using bench::Change;
using Verdict = Change::Verdict;

Xml tile(std::string_view section, std::string_view name, std::string_view value,
         std::string_view remark) {
  return xml("<a class='tile' href='#{}'>{}<strong>{}</strong><span class='note'>{}</span></a>\n",
             section, name, value, remark);
}

Xml tiles(const NightSummary& night) {
  const auto failing = std::ranges::count_if(night.findings, &NightFinding::fails_the_run);
  const auto breakdowns = std::ranges::count_if(night.gaps, &Gap::is_breakdown);
  Xml all = tile("findings", "Open findings", support::with_commas(night.open_findings()),
                 fmt::format("{} failing the run", failing)) +
            tile("gaps", "Did not run", support::with_commas(std::ssize(night.gaps)),
                 support::counted(breakdowns, "breakdown")) +
            tile("stages", "Cases", support::with_commas(night.execs()),
                 support::counted(std::ssize(night.stages), "stage"));
  if (night.rules_total() > 0) {
    all += tile("rules", "Rules fired", support::with_commas(night.rules_fired()),
                "of " + support::with_commas(night.rules_total()));
  }
  if (night.lines() > 0) {
    all += tile("coverage", "Kernel coverage", percent(night.lines_reached(), night.lines()),
                "of " + support::counted(night.lines(), "line"));
  }
  if (night.timings) {
    all += tile("timings", "Workloads", support::with_commas(std::ssize(night.timings->rows)),
                !night.timings->has_kernels() ? "reference only"
                : night.timings->gpu.empty()  ? "timed on the CPU"
                                              : "timed on a GPU");
  }
  return xml("<nav>{}</nav>\n", all);
}

Xml header(const NightSummary& night) {
  const std::string headline = night.headline();
  const size_t verdict_end = std::min(headline.find(':'), headline.size());
  Xml facts;
  for (const auto& [name, value] : setting(night))
    facts += xml("<div><dt>{}</dt><dd>{}</dd></div>\n", name, support::one_line(value, 1000));
  return xml(
      "<header class='{}'><p class='brand'>kvassay · night {}</p>\n<h1><b>{}</b>{}</h1>\n"
      "<dl class='facts'>{}</dl>{}{}</header>\n{}",
      night.verdict() == NightSummary::kClean    ? "good"
      : night.verdict() == NightSummary::kFailed ? "bad"
                                                 : "warn",
      night.number, headline.substr(0, verdict_end), headline.substr(verdict_end), facts,
      notice("info", emulator_caveat(night)), verdict_strip(night.trend), tiles(night));
}

Xml gaps(const NightSummary& night) {
  Xml items;
  for (const Gap& gap : breakdowns_first(night)) {
    items += xml("<li class='{}'>{} <strong>{}</strong><span>{}</span></li>\n",
                 gap.is_breakdown ? "bad breakdown" : "quiet",
                 gap.is_breakdown ? badge("bad", "breakdown") : badge("quiet", "skipped"),
                 support::one_line(gap.what), support::excerpt(gap.why, 20, 1000));
  }
  return notice("warn", night.execs() == 0 ? "No case ran, so nothing was tested." : "") +
         notice("warn",
                night.was_interrupted() ? "The run was interrupted before its time was up." : "") +
         (items.empty() ? items : xml("<ul class='gaps'>{}</ul>\n", items));
}

Xml text_table(const support::Table& lines, size_t text_columns) {
  Xml headings;
  Xml rows;
  for (const auto& line : lines) {
    const bool is_heading = &line == &lines.front();
    Xml cells;
    for (size_t i = 0; i < line.size(); ++i) {
      const std::string text = support::one_line(line[i]);
      cells += i < text_columns ? (is_heading ? heading(text) : cell(text))
                                : (is_heading ? number_heading(text) : number_cell(text));
    }
    is_heading ? headings += cells : rows += row(cells);
  }
  return table(headings, rows);
}

Xml fuzzing(const NightSummary& night) {
  if (night.ops.empty()) return {};
  Xml rows;
  for (const auto& [op, tally] : night.ops) {
    Xml cells = cell(support::one_line(op));
    for (const int64_t count : {tally.valid, tally.bad_data, tally.refused})
      cells += number_cell(support::with_commas(count));
    Xml launches;
    for (const auto& [variant, count] : tally.launches) {
      launches += xml("<span class='chip{}'>{} <b>{}</b></span> ", count == 0 ? " warn" : "",
                      support::one_line(variant), support::with_commas(count));
    }
    rows += row(cells + number_cell(duration(tally.seconds)) +
                number_cell(support::with_commas(tally.gains)) +
                number_cell(support::with_commas(tally.saved_inputs)) + cell(launches));
  }
  Xml headings = heading("Op");
  for (const char* name : {"Valid", "Bad data", "Refused", "Time", "Gains", "Saved"})
    headings += number_heading(name);
  std::vector<Point> saved;
  saved.reserve(night.trend.size());
  for (const PastNight& past : night.trend)
    saved.push_back({past.number, static_cast<double>(past.saved_inputs)});
  return note(
             "Cases are summed over all backends, and times over all workers. A gain is a coverage "
             "feature that no saved input had reached.") +
         table(headings + heading("Launches by variant"), rows) +
         (saved.size() > 1 ? trend_chart("Saved inputs by night", saved, Scale::kCount) : Xml());
}

Xml chips(const std::set<std::string>& names) {
  Xml all;
  for (const std::string& name : names)
    all += xml("<code class='chip'>{}</code> ", support::one_line(name));
  return all;
}

Xml rules(const NightSummary& night) {
  Xml rows;
  Xml fired;
  for (const auto& [op, tally] : night.ops) {
    const int64_t count = std::ssize(tally.rules_fired);
    const int64_t total = count + std::ssize(tally.rules_not_fired);
    if (total == 0) continue;
    rows += row(cell(support::one_line(op)) + number_cell(fmt::format("{} of {}", count, total)) +
                cell(share_bar(count, total)) + cell(chips(tally.rules_not_fired)));
    if (count > 0)
      fired += xml("<h3>{}</h3><p>{}</p>\n", support::one_line(op), chips(tally.rules_fired));
  }
  return table(heading("Op") + number_heading("Fired") + heading("") + heading("Not fired"), rows) +
         (fired.empty() ? fired : folded("The rules that fired", fired));
}

Xml coverage(const NightSummary& night) {
  std::vector<Point> trend;
  for (const PastNight& past : night.trend) {
    if (past.lines > 0) trend.push_back({past.number, 100.0 * past.lines_reached / past.lines});
  }
  Xml rows;
  for (const auto& [file, counts] : night.coverage) {
    const int64_t reached = counts.lines - std::ssize(counts.missed);
    rows +=
        row(cell(support::one_line(file)) +
            number_cell(fmt::format("{} of {}", reached, counts.lines)) +
            number_cell(percent(reached, counts.lines)) + cell(share_bar(reached, counts.lines)) +
            cell(support::one_line(fmt::to_string(fmt::join(counts.missed, ", ")), 2000)));
  }
  return note(rows.empty() ? "Not measured tonight."
                           : "Only the source lines at which the emulator's build branches or "
                             "joins are counted.") +
         trend_chart("Lines reached by night", trend, Scale::kPercent) +
         table(heading("File") + number_heading("Reached") + number_heading("Share") + heading("") +
                   heading("Missed lines"),
               rows);
}

// Plots only the nights on the latest machine, since another machine's times say nothing about a
// change.
Xml timing_trend(const NightSummary& night, const std::string& workload) {
  const auto latest = std::find_if(night.trend.rbegin(), night.trend.rend(),
                                   [](const PastNight& past) { return !past.timings.empty(); });
  std::vector<Point> points;
  for (const PastNight& past : night.trend) {
    const auto found = past.timings.find(workload);
    if (found != past.timings.end() && past.machine == latest->machine)
      points.push_back({past.number, found->second});
  }
  return sparkline(points);
}

// Picks one change for each workload: the warm clock's, unless another clock has a stronger
// verdict. Slowdowns come first.
std::vector<Change> telling_changes(const bench::Comparison& comparison,
                                    const bench::Results& run) {
  const auto weight = [](const Change& change) {
    return std::pair(change.verdict < Verdict::kFaster ? Verdict::kSame : change.verdict,
                     change.clock == bench::kWarm);
  };
  std::vector<Change> changes;
  for (const Change& change : comparison.changes) {
    if (run.has_kernels() && !run.is_under_test(change.subject)) continue;
    const auto rival = std::ranges::find(changes, change.workload, &Change::workload);
    if (rival == changes.end()) {
      changes.push_back(change);
    } else if (weight(change) > weight(*rival)) {
      *rival = change;
    }
  }
  std::ranges::sort(changes, std::greater(), [](const Change& change) {
    return std::pair(change.verdict, std::abs(std::log(change.new_time / change.old_time)));
  });
  return changes;
}

Xml verdict_of(const Change& change) {
  if (change.verdict == Verdict::kSame) return {};
  return badge(tone_of(change), change.verdict == Verdict::kNoisy    ? "noise"
                                : change.verdict == Verdict::kFaster ? "faster"
                                                                     : "slower");
}

Xml baseline_chart(const NightSummary& night) {
  constexpr size_t kFewestShown = 10;
  const auto comparison = bench::Comparison::of(*night.baseline, *night.timings, night.threshold);
  const auto changes = telling_changes(comparison, *night.timings);
  const RatioAxis axis(changes, night.threshold);
  Xml shown;
  Xml others;
  for (size_t i = 0; i < changes.size(); ++i) {
    const Change& change = changes[i];
    (i < kFewestShown || change.verdict >= Verdict::kFaster ? shown : others) += row(
        cell(xml("{} <span class='note'>{}</span>", support::one_line(change.workload),
                 support::one_line(change.clock))) +
        cell(axis.row(change)) + number_cell(xml("{:.3f}", change.new_time / change.old_time)) +
        cell(verdict_of(change)) + number_cell(support::figure(change.old_time)) +
        number_cell(support::figure(change.new_time)) + cell(timing_trend(night, change.workload)));
  }
  const Xml headings = heading("Workload") + heading(axis.labels()) + number_heading("Ratio") +
                       heading("") + number_heading("Baseline, us") +
                       number_heading("Tonight, us") + heading("By night");
  Xml body = note(fmt::format(
      "Each dot is tonight's time divided by the baseline's, so slower is to the right. The band "
      "shows the tolerated slowdown of {:g}%, and the line through each dot shows its noise. Only "
      "a slowdown of the kernels under test that exceeds both becomes a finding.",
      100 * night.threshold));
  for (const std::string& failure : comparison.failures)
    body += notice("bad", support::one_line(failure));
  for (const std::string& warning : comparison.warnings)
    body += notice("warn", support::one_line(warning));
  body += table(headings, shown);
  if (!others.empty()) body += folded("The workloads that moved less", table(headings, others));
  return xml("<h3>{} against the baseline{}</h3>\n{}",
             night.timings->has_kernels() ? "Kernels" : "The reference",
             night.baseline->date.empty() ? "" : " of " + support::one_line(night.baseline->date),
             body);
}

Xml floor_chart(const bench::Results& results) {
  try {
    // bench::chart() escapes the names that it draws.
    return xml("<h3>Kernels against the floor{}</h3>\n{}<div class='scroll paper'>{}</div>\n",
               results.peer.empty() ? "" : " and " + support::one_line(results.peer),
               note("The floor is the least time that the machine's measured limits allow."),
               Xml::trusted(bench::chart(results)));
  } catch (const std::invalid_argument&) {
    return {};
  }
}

Xml timings(const NightSummary& night) {
  if (!night.timings) return {};
  const Xml caveat =
      notice("info", !night.timings->has_kernels()
                         ? "There was no GPU, so only the Eigen reference was timed, on "
                           "the CPU. These times say nothing of the kernels' speed."
                         : "");
  return caveat +
         (night.baseline ? baseline_chart(night)
                         : note("There is no baseline to compare with yet.")) +
         floor_chart(*night.timings) +
         folded("All times",
                listing(support::excerpt(bench::report(*night.timings, support::Markup::kPlain),
                                         2000, 500)));
}

Xml runs(const NightSummary& night) {
  support::Table lines{{"Run", "Host", "Version", "Started", "Shard", "Seed", "Time"}};
  for (const Run& run : night.runs) {
    lines.push_back({run.id, run.host, run.version, run.started,
                     fmt::format("{}/{}", run.shard, run.shards), fmt::to_string(run.seed),
                     duration(run.seconds) + (run.interrupted ? ", interrupted" : "")});
  }
  return text_table(lines, 4);
}

// A section without content is left out, unless `if_empty` is given.
Xml section(std::string_view id, std::string_view title, const Xml& content,
            std::string_view if_empty = "") {
  if (content.empty() && if_empty.empty()) return {};
  return xml("<section id='{}'><h2>{}</h2>\n{}</section>\n", id, title,
             content.empty() ? note(if_empty) : content);
}

Xml page(const NightSummary& night) {
  const Xml sections =
      section("findings", "Findings", finding_cards(night), "None.") +
      section("gaps", "What did not run", gaps(night), "Everything ran.") +
      section("stages", "Stages", text_table(stage_table(night), kStageTextColumns), "None ran.") +
      section("skips", "Skipped cases", text_table(skip_table(night), kSkipTextColumns)) +
      section("fuzzing", "Fuzzing", fuzzing(night)) +
      section("rules", "Rules fired", rules(night)) +
      section("coverage", "Kernel coverage", coverage(night)) +
      section("timings", "Timings", timings(night), "Nothing was timed tonight.") +
      section("runs", "Runs", runs(night));
  // The empty icon keeps a browser from asking the server for one.
  return xml(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline';
  img-src data:; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{} · kvassay night {}</title>
<style>{}</style></head>
<body>{}<main>
{}</main></body></html>
)",
             night.headline(), night.number, Xml::trusted(kStyleSheet), header(night), sections);
}

}  // namespace
}  // namespace report

std::string html_report(const NightSummary& night) { return report::page(night).source(); }

}  // namespace kvassay::campaign
