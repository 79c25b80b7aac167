// Remembers which replayed cases passed, because a case that passed before and fails now is a new
// finding, however much it looks like a known one.
#pragma once

#include <set>
#include <string>

namespace kvassay::campaign {

// The results on one backend, either of one night or of all nights so far. A case is named by the
// digest of its file.
struct CaseLedger {
  // The fuzzer saves an input only after it has passed, so `passed` need not list saved inputs.
  bool has_passed(const std::string& digest, bool was_saved_by_fuzzer) const {
    return !failing.contains(digest) && (was_saved_by_fuzzer || passed.contains(digest));
  }

  // Adds the results of another shard of the same night.
  void join(const CaseLedger& shard) {
    passed.insert(shard.passed.begin(), shard.passed.end());
    failing.insert(shard.failing.begin(), shard.failing.end());
    skipped.insert(shard.skipped.begin(), shard.skipped.end());
  }

  // Adds the results of a later night, which replace the earlier ones of the same cases.
  void update(const CaseLedger& night) {
    for (const std::string& digest : night.passed) {
      failing.erase(digest);
      skipped.erase(digest);
    }
    join(night);
    for (const std::string& digest : night.failing) {
      passed.erase(digest);
      skipped.erase(digest);
    }
  }

  // Accepts that the skipped cases no longer run.
  void drop_skipped() {
    for (const std::string& digest : skipped) passed.erase(digest);
    skipped.clear();
  }

  std::set<std::string> passed = {};
  // This also lists the saved inputs that were not replayed on the night when a fault of their op
  // appeared, since they may fail from that fault.
  std::set<std::string> failing = {};
  std::set<std::string> skipped = {};  // Corpus cases that used to pass, and are now skipped.
};

// The name under which `kvassay drop` accepts a backend's skipped corpus cases.
inline std::string skipped_cases_part(const std::string& backend) {
  return backend + "/skipped-cases";
}

}  // namespace kvassay::campaign
