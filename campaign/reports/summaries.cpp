// The two short reports: for a pull request, and for a terminal.
#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "bench/comparison.h"
#include "campaign/reports/reports.h"
#include "campaign/reports/wording.h"
#include "support/excerpt.h"
#include "support/text.h"

namespace kvassay::campaign {
namespace report {
namespace {

// These leave 9,000 bytes of 60,000 for the setting and our own sentences.
constexpr size_t kDetailedBytes = 22'000;
constexpr size_t kListedBytes = 11'000;
constexpr size_t kTableBytes = 6'000;  // For each of the three tables: gaps, stages and skips.
constexpr size_t kCommandBytes = 2'000;

// Keeps GitHub from turning text into mentions, references, emoji or links. It looks for those
// after it has removed backslashes, so only an invisible word joiner inside them helps.
std::string unlinked(std::string_view text) {
  const auto is_digit = [](char letter) { return letter >= '0' && letter <= '9'; };
  std::string result;
  char last = ' ';
  for (const char next : support::one_line(text)) {
    const bool follows_sign = last == '@' || last == '#' || last == ':' ||
                              result.ends_with("GH-") || result.ends_with("gh-");
    const bool may_be_in_host_name =
        (next == '.' && !is_digit(last)) || (last == '.' && next != ' ' && !is_digit(next));
    if ((follows_sign && next != ' ') || may_be_in_host_name) result += "\u2060";
    result += next;
    last = next;
  }
  return result;
}

// Escapes text for Markdown. It must not start a line, where it could begin a list.
std::string prose(std::string_view text) {
  return support::escaped(unlinked(text), support::Markup::kMarkdown);
}

std::string code_span(std::string_view text) { return support::code_span(support::one_line(text)); }

std::string code_block(std::string_view language, std::string_view text) {
  if (text.empty()) return "";
  const std::string shown = support::visible(text);
  return fmt::format("{0}{1}\n{2}\n{0}\n\n", support::fence_for(shown, 3), language, shown);
}

std::string left_out(size_t count, std::string_view noun) {
  if (count == 0) return "";
  return fmt::format("Left out for length: {}. See `report.html`.\n\n",
                     support::counted(count, noun));
}

// Renders as many of the table's first rows as fit into `most_bytes`.
std::string table_within(size_t most_bytes, const support::Table& table, size_t text_columns,
                         std::string_view noun) {
  constexpr size_t kCellFrameBytes = 4;
  support::Table kept;
  size_t bytes = 0;
  for (std::vector<std::string> row : table) {
    for (std::string& cell : row) {
      bytes += prose(cell).size() + kCellFrameBytes;
      cell = unlinked(cell);
    }
    if (bytes > most_bytes) break;
    kept.push_back(std::move(row));
  }
  return fmt::format("{}\n{}", support::render(kept, text_columns, support::Markup::kMarkdown),
                     left_out(table.size() - kept.size(), noun));
}

std::string markdown_setting(const NightSummary& night) {
  std::string text;
  for (const auto& [name, value] : setting(night))
    text += fmt::format("- {}: {}\n", name, code_span(value));
  if (!text.empty()) text += "\n";
  const std::string caveat = emulator_caveat(night);
  return caveat.empty() ? text : text + caveat + "\n\n";
}

std::string markdown_in_detail(const NightFinding& finding) {
  const Record& record = finding.record;
  std::string text = fmt::format("#### {}: {}\n\nFinding {} on {} {}.\n\n", standing(finding),
                                 prose(record.title()), code_span(record.id),
                                 code_span(record.backend), outcome_tonight(finding));
  for (const std::string& remark : remarks(finding)) text += "Note: " + prose(remark) + "\n\n";
  text += code_block("text", support::excerpt(record.details, 16, 200));
  // A long command is left out whole, since part of it would do something else.
  return text + (finding.replay.size() <= kCommandBytes ? code_block("sh", finding.replay)
                                                        : left_out(1, "replay command"));
}

std::string markdown_findings(const NightSummary& night) {
  if (night.findings.empty()) return "";
  std::string detailed;
  size_t without_detail = 0;
  support::Table table{{"Status", "Finding", "Backend", "Tonight", "Note"}};
  for (const NightFinding& finding : night.findings) {
    if (finding.fails_the_run()) {
      const std::string text = markdown_in_detail(finding);
      if (detailed.size() + text.size() <= kDetailedBytes) {
        detailed += text;
        continue;
      }
      ++without_detail;
    }
    table.push_back({standing(finding), finding.record.title(), finding.record.backend,
                     outcome_tonight(finding),
                     is_muted(finding) ? finding.record.muted : new_symptoms(finding)});
  }
  std::string text = detailed.empty() ? "" : "### Findings that fail the run\n\n" + detailed;
  text += left_out(without_detail, "diff");
  if (table.size() == 1) return text;
  return fmt::format("{}### {}\n\n{}", text, detailed.empty() ? "Findings" : "Other findings",
                     table_within(kListedBytes, table, table.front().size(), "finding"));
}

std::string markdown_gaps(const NightSummary& night) {
  if (night.gaps.empty()) return "";
  support::Table table{{"What", "Why", "Effect"}};
  for (const Gap& gap : breakdowns_first(night))
    table.push_back({gap.what, gap.why, gap.is_breakdown ? "BREAKDOWN" : ""});
  return "### Did not run\n\n" + table_within(kTableBytes, table, table.front().size(), "gap");
}

// None of this text comes from a case or a worker, so it needs no protection against links.
std::vector<std::string> measurements(const NightSummary& night) {
  using Verdict = bench::Change::Verdict;
  std::vector<std::string> lines;
  if (night.rules_total() > 0)
    lines.push_back(fmt::format("Rules fired: {} of {}", night.rules_fired(), night.rules_total()));
  if (night.lines() > 0) {
    lines.push_back(fmt::format(
        "Kernel coverage: {}, or {} of {}", percent(night.lines_reached(), night.lines()),
        support::with_commas(night.lines_reached()), support::counted(night.lines(), "line")));
  }
  if (!night.timings) return lines;
  if (!night.timings->has_kernels()) {
    lines.emplace_back("Timings: no GPU, so only the CPU reference was timed, and no kernel");
  } else if (!night.baseline) {
    lines.emplace_back("Timings: no baseline to compare with yet");
  } else {
    auto changes = bench::Comparison::of(*night.baseline, *night.timings, night.threshold).changes;
    std::erase_if(changes,
                  [&](const auto& each) { return !night.timings->is_under_test(each.subject); });
    const auto count = [&](Verdict verdict) {
      return std::ranges::count(changes, verdict, &bench::Change::verdict);
    };
    lines.push_back(
        fmt::format("Timings: {} slower and {} faster than the baseline, of {} compared",
                    count(Verdict::kSlower), count(Verdict::kFaster), changes.size()));
  }
  return lines;
}

std::string markdown(const NightSummary& night) {
  std::string text =
      fmt::format("## kvassay, night {}\n\n**{}**\n\n{}{}{}", night.number, night.headline(),
                  markdown_setting(night), markdown_findings(night), markdown_gaps(night));
  if (!night.stages.empty()) {
    text += "### Stages\n\n" +
            table_within(kTableBytes, stage_table(night), kStageTextColumns, "stage");
  }
  if (const support::Table skips = skip_table(night); !skips.empty())
    text += "### Skipped\n\n" + table_within(kTableBytes, skips, kSkipTextColumns, "reason");
  return text + support::render_list(measurements(night), support::Markup::kMarkdown);
}

std::string terminal_finding(const NightFinding& finding, bool is_detailed) {
  const Record& record = finding.record;
  std::string text =
      fmt::format("  [{}] {} (on {}, {})\n", standing(finding), support::one_line(record.title()),
                  support::one_line(record.backend), outcome_tonight(finding));
  if (is_muted(finding)) text += fmt::format("    Muted: {}\n", support::one_line(record.muted));
  for (const std::string& remark : remarks(finding))
    text += support::indented(support::one_line(remark, 1000), 4);
  text += fmt::format("    Its id: {}\n", support::one_line(record.id));
  if (!is_detailed) return text;
  text += support::indented(support::excerpt(record.details, 24, 300), 4);
  if (!finding.replay.empty())
    text += support::indented("Replay it with: " + support::visible(finding.replay), 4);
  if (!finding.reproducer.empty())
    text += fmt::format("    Its script lies beside that case, as {}.py\n",
                        support::one_line(record.id));
  return text;
}

std::string terminal_findings(const NightSummary& night) {
  constexpr size_t kMostDetailed = 10;
  constexpr size_t kMostListed = 50;
  if (night.findings.empty()) return "";
  std::string text = "Findings:\n";
  const size_t listed = std::min(night.findings.size(), kMostListed);
  for (size_t i = 0; i < listed; ++i) {
    const bool is_detailed = night.findings[i].fails_the_run() && i < kMostDetailed;
    text += terminal_finding(night.findings[i], is_detailed);
    if (is_detailed && i + 1 < listed) text += "\n";
  }
  if (listed == night.findings.size()) return text;
  return text + fmt::format("  And {} more, in report.html.\n", night.findings.size() - listed);
}

std::string terminal_skips(const NightSummary& night) {
  constexpr size_t kMostListed = 20;
  const support::Table table = skip_table(night);
  if (table.empty()) return "";
  const size_t reasons = table.size() - 1;
  std::string text = "Skipped:\n";
  for (const auto& row : std::span(table).subspan(1, std::min(reasons, kMostListed))) {
    text += fmt::format("  {} in {} on {}: {}\n", row[3], support::one_line(row[0]),
                        support::one_line(row[1]), support::one_line(row[2]));
  }
  if (reasons <= kMostListed) return text;
  return text + fmt::format("  And {} more reasons, in report.html.\n", reasons - kMostListed);
}

std::string terminal(const NightSummary& night) {
  support::Table stages = stage_table(night);
  for (auto& row : stages) {
    for (std::string& cell : row) cell = support::one_line(cell, 60);
  }
  std::string gaps;
  for (const Gap& gap : breakdowns_first(night)) {
    gaps += fmt::format("  {}{}: {}\n", gap.is_breakdown ? "BREAKDOWN: " : "",
                        support::one_line(gap.what), support::one_line(gap.why, 1000));
  }
  std::string text;
  for (const std::string& paragraph :
       {support::indented(support::render(stages, kStageTextColumns, support::Markup::kPlain), 2),
        support::indented(support::render_list(measurements(night), support::Markup::kPlain) +
                              emulator_caveat(night),
                          2),
        terminal_skips(night), gaps.empty() ? "" : "Did not run:\n" + gaps,
        terminal_findings(night)}) {
    if (!paragraph.empty()) text += paragraph + "\n";
  }
  return text + night.headline() + "\n";
}

}  // namespace
}  // namespace report

std::string markdown_report(const NightSummary& night) { return report::markdown(night); }
std::string terminal_report(const NightSummary& night) { return report::terminal(night); }

}  // namespace kvassay::campaign
