#include "campaign/state/upgrade.h"

#include <nlohmann/json.hpp>

#include "campaign/findings/cause_json.h"
#include "campaign/state/history.h"
#include "core/message.h"
#include "harness/files/case_file.h"
#include "support/file_error.h"

namespace kvassay::campaign {
namespace {

using Json = nlohmann::json;

void upgrade_record(Json& record) {
  record.update({{"needs", Cause()}, {"is_examined", false}, {"slowdown", 0}});
  for (Json& sighting : record.at("history")) sighting["is_intermittent"] = false;
}

void upgrade_gap(Json& gap) {
  const std::string what = gap.at("what");
  gap["part"] = "";
  if (what.starts_with("corpus on ") || what.starts_with("fuzzing of ")) gap["is_breakdown"] = true;
}

// Returns the unquoted path from flags that begin with --plugin.
std::string plugin_argument(std::string_view flags) {
  constexpr std::string_view kFlag = "--plugin ";
  if (!flags.starts_with(kFlag)) return "";
  flags.remove_prefix(kFlag.size());
  if (!flags.starts_with('\'')) return std::string(flags.substr(0, flags.find(' ')));
  return replace_all(std::string(flags.substr(1, flags.rfind('\'') - 1)), R"('\'')", "'");
}

}  // namespace

void upgrade_summary(Json& root) {
  if (root.contains("ledgers")) return;
  root.update({{"ledgers", Json::object()}, {"plugins", Json::array()}});
  for (Json& gap : root.at("gaps")) upgrade_gap(gap);
  for (Json& run : root.at("runs")) {
    run["last_known_night"] = root.at("number").get<int64_t>() - 1;
    run["corpus_files"] = 0;
    run["scope"] = {{"asked", Json::array()}, {"ran", Json::array()}, {"excused", Json::array()}};
  }
  for (Json& stage : root.at("stages")) {
    stage["skips"] = Json::object();
    if (stage.at("skipped") != 0) stage["skips"]["the reason was not recorded"] = stage["skipped"];
  }
  for (Json& finding : root.at("finding_list")) {
    upgrade_record(finding);
    finding.at("tonight")["is_intermittent"] = false;
    finding["caveats"] = Json::array({"Its replay command was not run."});
    finding["failing_files"] = Json::array();
  }
}

bool upgrade_history(Json& root) {
  if (root.contains("ledgers")) return false;
  root.update(
      {{"ledgers", Json::object()}, {"expected", Json::object()}, {"plugins", Json::array()}});
  ByName<std::string> plugins;  // By backend, the path in its latest finding's replay command.
  for (Json& finding : root.at("findings")) {
    upgrade_record(finding);
    const std::string path = plugin_argument(finding.at("arguments").get<std::string>());
    if (!path.empty()) plugins[finding.at("backend").get<std::string>()] = path;
  }
  for (const auto& [backend, path] : plugins) {
    root["plugins"].push_back(
        {{"name", backend}, {"loaded_as", backend}, {"path", path}, {"from_state", ""}});
  }
  return true;
}

void presume_missing_cause(Record& record) {
  if (record.source != Record::kCase || !record.needs.empty()) return;
  try {
    record.needs = presumed_cause(harness::read_case(record.case_text), record.fault(),
                                  status_of(record, INT64_MAX) == Status::kFlaky);
  } catch (const support::FileError&) {
    // The finding stays open and covers no other failure. Each night reports its damaged case.
    return;
  }
}

}  // namespace kvassay::campaign
