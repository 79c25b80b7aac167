#include "campaign/reports/page_findings.h"

#include <fmt/format.h>

#include <exception>

#include "campaign/reports/charts.h"
#include "campaign/reports/page_parts.h"
#include "campaign/reports/wording.h"
#include "harness/files/case_file.h"
#include "support/text.h"

namespace kvassay::campaign::report {
namespace {

constexpr size_t kMostDownloadBytes = 256 << 10;
constexpr int64_t kMostCaseMemory = 256 << 20;
constexpr int kMostOpenCards = 5;

std::string base64(std::string_view bytes) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t start = 0; start < bytes.size(); start += 3) {
    const std::string_view group = bytes.substr(start, 3);
    uint32_t bits = 0;
    for (size_t i = 0; i < group.size(); ++i)
      bits |= uint32_t{static_cast<unsigned char>(group[i])} << (16 - 8 * i);
    for (size_t i = 0; i < 4; ++i)
      text += i <= group.size() ? kDigits[bits >> (18 - 6 * i) & 63] : '=';
  }
  return text;
}

Xml download(std::string_view what, const std::string& file_name, std::string_view bytes) {
  if (bytes.empty()) return {};
  if (bytes.size() > kMostDownloadBytes)
    return xml("<span class='note'>At {} KiB {} is too large to attach.</span> ",
               bytes.size() >> 10, what);
  return xml("<a download='{}' href='data:application/octet-stream;base64,{}'>Download {}</a> ",
             support::one_line(file_name), base64(bytes), what);
}

Xml shown_case(std::string_view case_text) {
  try {
    return listing(support::excerpt(
        harness::show_case(harness::read_case(case_text, kMostCaseMemory)), 120, 500));
  } catch (const std::exception& error) {
    return note("The case is shown as raw JSON, since it could not be formatted: " +
                support::one_line(error.what())) +
           listing(support::excerpt(case_text, 40, 500));
  }
}

Xml part(std::string_view title, const Xml& content) {
  return content.empty() ? Xml() : xml("<h3>{}</h3>\n{}", title, content);
}

Xml case_part(const NightFinding& finding) {
  const Record& record = finding.record;
  const Xml links = download("the case", record.id + ".json", record.case_text) +
                    download("the Python reproducer", record.id + ".py", finding.reproducer);
  if (links.empty()) return {};
  return part("Shrunk case", (record.case_text.empty() ? Xml() : shown_case(record.case_text)) +
                                 xml("<p class='downloads'>{}</p>\n", links));
}

Xml command(std::string_view purpose, std::string_view line) {
  if (line.empty()) return {};
  return xml("<dt>{}</dt><dd><code class='command'>{}</code></dd>\n", purpose, line);
}

Xml commands(const NightFinding& finding, const NightSummary& night) {
  const std::string id = support::shell_quoted(finding.record.id);
  const std::string state = support::shell_quoted(night.state);
  Xml list = command("Replay", finding.replay);
  if (finding.status != Status::kFixed)
    list += command("Mute",
                    fmt::format("{} mute {} --reason TEXT --state {}", night.command, id, state));
  if (finding.record.source == Record::kCase)
    list += command("Promote", fmt::format("{} promote {} --state {}", night.command, id, state));
  return list.empty() ? list : xml("<dl class='commands'>{}</dl>\n", list);
}

std::string_view tone_of(const NightFinding& finding) {
  if (finding.fails_the_run()) return "bad";
  return is_muted(finding) ? "quiet" : "good";
}

// What shows while the card is folded.
Xml card_summary(const NightFinding& finding) {
  const Record& record = finding.record;
  std::string facts =
      fmt::format("On {}{}: {}", support::one_line(record.backend),
                  record.sanitizer.empty() ? "" : " under " + support::one_line(record.sanitizer),
                  outcome_tonight(finding));
  if (!finding.new_symptoms.empty())
    facts += ", with " + support::counted(std::ssize(finding.new_symptoms), "new symptom");
  if (is_muted(finding)) facts += ". Muted: " + support::one_line(record.muted, 1000);
  return xml("<summary>{} <strong>{}</strong><span class='note'>{}</span></summary>\n",
             badge(tone_of(finding), standing(finding)), support::one_line(record.title(), 500),
             facts);
}

Xml card_body(const NightFinding& finding, const NightSummary& night) {
  const Record& record = finding.record;
  Xml body = xml("<p class='note'>Id: <code class='id'>{}</code></p>\n", record.id);
  for (const std::string& remark : remarks(finding))
    body += notice("warn", support::one_line(remark, 2000));
  if (!record.details.empty())
    body += part("What went wrong", listing(support::excerpt(record.details, 120, 500)));
  for (const std::string& symptom : record.symptoms) {
    if (symptom != record.what && !finding.new_symptoms.contains(symptom))
      body += note("Also seen as: " + support::one_line(symptom));
  }
  body += case_part(finding) + part("Commands", commands(finding, night)) +
          part("History", history_strip(record.history, night.number));
  if (!finding.log.empty())
    body += folded("The worker's log", listing(support::excerpt(finding.log, 160, 300)));
  return body;
}

}  // namespace

Xml finding_cards(const NightSummary& night) {
  Xml cards;
  int number = 0;
  for (const NightFinding& finding : night.findings) {
    const bool is_open = ++number <= kMostOpenCards && finding.fails_the_run();
    cards += xml("<details class='finding {}' id='finding-{}'{}>{}<div>{}</div></details>\n",
                 tone_of(finding), number, is_open ? " open" : "", card_summary(finding),
                 card_body(finding, night));
  }
  return cards;
}

}  // namespace kvassay::campaign::report
