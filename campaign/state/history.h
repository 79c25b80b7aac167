// Holds what earlier nights have found, and judges a new night's findings against that.
#pragma once

#include <string>
#include <vector>

#include "campaign/state/night_summary.h"

namespace kvassay::campaign {

struct History {
  Record* find(std::string_view id);
  int64_t last_night() const { return nights.empty() ? 0 : nights.back().number; }

  std::vector<PastNight> nights;
  std::vector<Record> records;
  ByName<bench::Results> baselines;  // By machine_of().
  ExpectedParts expected;
  ByName<CaseLedger> ledgers;  // By ledger_name().
  std::vector<KnownPlugin> plugins;
  bool is_from_first_release = false;  // Its file had none of the three members above.
};

// What must be equal for two runs' times to be compared.
std::string machine_of(const bench::Results& results);

// `distinction` tells a finding from an earlier one that has the same title and case.
std::string id_for(const Record& record, std::string_view distinction = "");

// As of the night with this number.
Status status_of(const Record& record, int64_t night);
bool is_open(const Record& record);  // As of its last check.
// The command that checks it again, given the path of its case.
std::string replay_command(const Record& record, std::string_view kvassay, const std::string& file);

// Turns the night's findings, which come as bare observations and may repeat each other, into
// records with a status, adds a breakdown for each part that has been lost, and enters the night in
// the history. A night that shares a run with one that is there already takes its place.
void judge(NightSummary& night, History& history);

}  // namespace kvassay::campaign
