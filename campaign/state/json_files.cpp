#include "campaign/state/json_files.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "campaign/cases/case_storage.h"
#include "campaign/findings/cause_json.h"
#include "campaign/state/upgrade.h"
#include "support/file_error.h"
#include "support/text_file.h"

namespace kvassay::campaign {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Sighting, night, failures, runs, symptoms, is_intermittent)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Record, id, source, backend, subject, kind, what, cause, details,
                                   symptoms, sanitizer, arguments, muted, history, needs,
                                   is_examined, slowdown)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Scope, asked, ran, excused)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CaseLedger, passed, failing, skipped)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KnownPlugin, name, loaded_as, path, from_state)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Run, id, shard, shards, started, host, version, label, seed,
                                   seconds, interrupted, last_known_night, scope, corpus_files)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Stage, name, backend, seconds, passed, failed, skipped, skips)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Gap, what, why, is_breakdown, part)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(OpTally, valid, bad_data, refused, seconds, gains, saved_inputs,
                                   launches, rules_fired, rules_not_fired)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FileCoverage, lines, missed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PastNight, number, runs, started, label, verdict, execs,
                                   open_findings, saved_inputs, lines, lines_reached, machine,
                                   timings)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NightSummary, number, runs, devices, stages, gaps, ops, coverage,
                                   threshold, trend, state, command, ledgers, plugins)

namespace {

using Json = nlohmann::json;

// Writes each item of a list or an object on its own line, so that two files can be diffed.
std::string dump(const Json& root) {
  const auto line = [](const Json& node) {
    return node.dump(-1, ' ', false, Json::error_handler_t::replace);
  };
  std::vector<std::string> members{"\"format\": " + line(root.at("format"))};
  for (const auto& [key, value] : root.items()) {
    if (key == "format") continue;
    if (!value.is_structured() || value.empty()) {
      members.push_back(fmt::format("\"{}\": {}", key, line(value)));
      continue;
    }
    std::vector<std::string> items;
    for (const auto& [name, item] : value.items())
      items.push_back((value.is_object() ? line(name) + ": " : "") + line(item));
    const std::string_view brackets = value.is_object() ? "{}" : "[]";
    members.push_back(fmt::format("\"{}\": {}\n  {}\n {}", key, brackets[0],
                                  fmt::join(items, ",\n  "), brackets[1]));
  }
  return fmt::format("{{\n {}\n}}\n", fmt::join(members, ",\n "));
}

template <class Read>
auto parse(std::string_view bytes, std::string_view format, const Read& read) {
  const auto limit_depth = [](int depth, Json::parse_event_t /*event*/, Json& /*node*/) {
    if (depth > 32) throw support::FileError("is damaged: it is nested too deeply");
    return true;
  };
  try {
    Json root = Json::parse(support::to_utf8(bytes), limit_depth);
    if (const std::string found = root.at("format"); found != format) {
      const bool is_later = found.starts_with(format.substr(0, format.find('/')));
      throw support::FileError(fmt::format("is of the format {}, and not {}{}", found.substr(0, 80),
                                           format, is_later ? ": it needs a later kvassay" : ""));
    }
    return read(root);
  } catch (const Json::exception& error) {
    throw support::FileError(fmt::format("is damaged: {}", error.what()));
  }
}

Json results_json(const bench::Results& results) { return Json::parse(write_results(results)); }

std::optional<bench::Results> results_of(const Json& node) {
  if (node.is_null()) return std::nullopt;
  return bench::read_results(node.dump());
}

// Ids become parts of paths, so they may hold only safe characters.
void require_name(const std::string& name) {
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyz0123456789_-";
  if (name.empty() || name.find_first_not_of(kLetters) != std::string::npos)
    throw support::FileError(fmt::format("is damaged: '{}' is not a valid id", name.substr(0, 80)));
}

Record read_record(const Json& node) {
  auto record = node.get<Record>();
  require_name(record.id);
  if (!std::ranges::is_sorted(record.history, {}, &Sighting::night))
    throw support::FileError(
        fmt::format("is damaged: the history of {} is out of order", record.id));
  return record;
}

NightFinding read_finding(const Json& node, const FileReader& read_beside) {
  NightFinding finding{.record = read_record(node),
                       .tonight = node.at("tonight"),
                       .new_symptoms = node.at("new_symptoms"),
                       .replay = node.at("replay"),
                       .caveats = node.at("caveats"),
                       .failing_files = node.at("failing_files")};
  const std::string status = node.at("status");
  while (status_name(finding.status) != status) {
    if (finding.status == Status::kFixed)
      throw support::FileError("is damaged: a status is unknown");
    finding.status = static_cast<Status>(static_cast<int>(finding.status) + 1);
  }
  if (!node.contains("file")) return finding;
  const std::string stem = "findings/" + finding.record.id;
  finding.record.case_text = read_beside(stem + ".json");
  if (finding.record.case_text.empty()) throw support::FileError("has lost its " + stem + ".json");
  presume_missing_cause(finding.record);
  finding.log = read_beside(stem + ".log");
  finding.reproducer = read_beside(stem + ".py");
  return finding;
}

}  // namespace

std::string case_file_in_night(const Record& record) { return "findings/" + record.id + ".json"; }

std::string case_file_in_state(const Record& record) {
  return "cases/" + digest(record.case_text) + ".json";
}

std::string write_night(const NightSummary& night) {
  std::vector<std::string> backends;
  for (const auto& [backend, devices] : night.devices) backends.push_back(backend);
  Json root = night;
  root.update({{"format", kNightFormat},

               {"verdict", night.verdict()},
               {"headline", night.headline()},
               {"backend", fmt::to_string(fmt::join(backends, ","))},
               {"seconds", night.seconds()},
               {"interrupted", night.was_interrupted()},
               {"execs", night.execs()},
               {"findings", night.open_findings()},
               {"rules_total", night.rules_total()},
               {"rules_fired", night.rules_fired()},
               {"finding_list", Json::array()},
               {"timings", night.timings ? results_json(*night.timings) : Json()},
               {"baseline", night.baseline ? results_json(*night.baseline) : Json()}});
  if (!night.settled.empty()) root["settled"] = night.settled;
  for (const NightFinding& finding : night.findings) {
    Json& node = root["finding_list"].emplace_back(finding.record);
    node.update({{"status", status_name(finding.status)},
                 {"tonight", finding.tonight},
                 {"new_symptoms", finding.new_symptoms},
                 {"replay", finding.replay},
                 {"caveats", finding.caveats},
                 {"failing_files", finding.failing_files}});
    if (!finding.reproducer.empty()) node["reproducer"] = "findings/" + finding.record.id + ".py";
    if (!finding.record.case_text.empty()) node["file"] = case_file_in_night(finding.record);
  }
  return dump(root);
}

NightSummary read_night(std::string_view bytes, const FileReader& read_beside) {
  return parse(bytes, kNightFormat, [&](Json& root) {
    upgrade_summary(root);
    auto night = root.get<NightSummary>();
    constexpr int64_t kMostShards = 10'000;
    const auto is_sound = [](const Run& run) {
      return run.shard >= 1 && run.shard <= run.shards && run.shards <= kMostShards;
    };
    if (night.runs.empty() || !std::ranges::all_of(night.runs, is_sound))
      throw support::FileError("is damaged: its runs make no sense");
    // The first release did not list an interruption as a gap.
    const auto tells_of_interruption = [](const Gap& gap) {
      return gap.is_breakdown && gap.why == Gap::of_interruption().why;
    };
    if (night.was_interrupted() && std::ranges::none_of(night.gaps, tells_of_interruption))
      night.gaps.push_back(Gap::of_interruption());
    for (const Json& node : root.at("finding_list"))
      night.findings.push_back(read_finding(node, read_beside));
    night.timings = results_of(root.at("timings"));
    night.baseline = results_of(root.at("baseline"));
    night.settled = root.value("settled", night.settled);
    return night;
  });
}

std::string write_history(const History& history) {
  Json root{{"format", kStateFormat},     {"nights", history.nights},
            {"findings", Json::array()},  {"expected", history.expected},
            {"ledgers", history.ledgers}, {"plugins", history.plugins},
            {"baselines", Json::object()}};
  for (const Record& record : history.records) {
    Json& node = root["findings"].emplace_back(record);
    if (!record.case_text.empty()) node["case"] = digest(record.case_text);
  }
  for (const auto& [machine, results] : history.baselines)
    root["baselines"][machine] = results_json(results);
  return dump(root);
}

History read_history(std::string_view bytes, const FileReader& read_beside) {
  return parse(bytes, kStateFormat, [&](Json& root) {
    const bool is_from_first_release = upgrade_history(root);
    History history{.nights = root.at("nights"),
                    .expected = root.at("expected"),
                    .ledgers = root.at("ledgers"),
                    .plugins = root.at("plugins"),
                    .is_from_first_release = is_from_first_release};
    for (const Json& node : root.at("findings")) {
      Record& record = history.records.emplace_back(read_record(node));
      if (!node.contains("case")) continue;
      const std::string name = node.at("case");
      require_name(name);
      record.case_text = read_beside("cases/" + name + ".json");
      presume_missing_cause(record);
    }
    for (const auto& [machine, node] : root.at("baselines").items())
      history.baselines[machine] = bench::read_results(node.dump());
    return history;
  });
}

}  // namespace kvassay::campaign
