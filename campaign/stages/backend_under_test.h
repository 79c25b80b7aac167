// Opens the backends that a night tests, shares the cores and GPUs among them, and keeps what the
// stages learn about each.
#pragma once

#include <filesystem>
#include <functional>
#include <list>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "campaign/findings/triage.h"
#include "campaign/fuzzing/input_pool.h"
#include "campaign/stages/night_options.h"
#include "campaign/state/night_summary.h"
#include "campaign/workers/opened_backend.h"

namespace kvassay::campaign {

struct BackendUnderTest {
  const OpenedBackend& backend() const { return workers.front(); }
  int64_t gpus() const { return backend().abilities().is_gpu ? std::ssize(workers) : 0; }
  // Whether the failure comes from a fixed fault that is back. That explains why a case that used
  // to pass now fails.
  bool has_returned(const Failure& failure) const;
  void note_reached(const std::vector<uint32_t>& features);
  // Calls `work` with each index below `count`, on all workers at once.
  void share_out(size_t count, const std::function<void(size_t, const OpenedBackend&)>& work) const;

  std::string name;
  std::vector<OpenedBackend> workers;  // One for each job.
  std::vector<const harness::Op*> ops = {};
  // Tonight's failures, by the sanitizer tool that they showed under. Most are under "", for none.
  ByName<Triage> triages = {};
  std::vector<Record> returned = {};        // The fixed findings whose cases fail again tonight.
  std::set<std::string> ops_replayed = {};  // The ops for which at least one case file has run.
  // The saved inputs that were there when the run began.
  std::vector<std::filesystem::path> saved_inputs = {};
  // The files that have been replayed, by sanitizer tool.
  ByName<std::set<std::filesystem::path>> replayed = {};
  std::map<const harness::Op*, InputPool> pools = {};
  std::vector<bool> edges_reached = {};
  std::string edge_places = {};
};

// Opens the backends that the options ask for, and adds a gap to the night for each one that is
// left out. Throws CannotRun.
std::list<BackendUnderTest> open_backends(const NightOptions& options, NightSummary& night);

}  // namespace kvassay::campaign
