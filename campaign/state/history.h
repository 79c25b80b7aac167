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
  // The first release's file had none of the three members above.
  bool is_from_first_release = false;
};

// Describes the machine of a run. Only runs with equal descriptions have comparable times.
std::string machine_of(const bench::Results& results);

// Makes a finding's id. Pass a `distinction` to tell it from an earlier finding with the same title
// and case.
std::string id_for(const Record& record, std::string_view distinction = "");

// Returns the finding's status as it was on the night with this number.
Status status_of(const Record& record, int64_t night);
bool is_open(const Record& record);  // Goes by the finding's last check.
// Returns the command that checks the finding again. `file` is the path of its case.
std::string replay_command(const Record& record, std::string_view kvassay, const std::string& file);

// Records the night in the history. The night's findings arrive as bare observations, which may
// repeat each other, and become records with a status. Each part that ran on earlier nights and is
// now lost gets a breakdown. If the history already has a night that shares a run with this one,
// this one replaces it.
void judge(NightSummary& night, History& history);

}  // namespace kvassay::campaign
