// Sorts the failures of a run into findings, one for each cause.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "campaign/findings/failure_pool.h"
#include "campaign/findings/finding.h"

namespace kvassay::campaign {

class CaseRunner;
class Examiner;
struct Diagnosis;
struct ExaminationTimes;

// A failure that no finding covers is examined: it is rerun, shrunk, and changed in one thing at a
// time to learn what it needs. That makes a finding, which covers the failures that look the same
// and meet those needs. The next failure that is still not covered is then examined in its turn.
class Triage {
 public:
  using Say = std::function<void(std::string_view news)>;

  // Registers an open finding of an earlier run. It covers only the failures that its cause
  // describes.
  void know(std::string id, std::string op, Cause cause);

  // Records a failure without running anything. Returns a pointer to it if it is the first with its
  // symptom that no finding covers, and otherwise null. The pointer is valid until the next call.
  const Failure* add(Failure failure);

  // Examines the waiting failures until the runner's deadline. Throws CannotRun if the backend
  // breaks down, but keeps all failures and findings.
  void examine(CaseRunner& runner, ExaminationTimes times, const Say& say = {});

  // Returns the new findings. Failures that are still waiting are included, grouped by symptom.
  std::vector<Finding> findings() const;
  int64_t count() const;  // A cheap estimate of how many findings() would return.
  // By id, how many failures each known finding has covered.
  const std::map<std::string, int64_t>& known_hits() const { return known_hits_; }

 private:
  struct Known {
    std::string id;
    std::string op;
    Cause cause;
  };
  struct Found {
    Finding finding;
    Observation own;  // The symptom and features of the finding's own case.
    bool is_complete;
    std::string advice = {};
  };
  using Sample = FailurePool::Sample;

  const Known* known_cover(const std::string& op, const Observation& seen,
                           bool is_intermittent) const;
  Found* found_cover(const std::string& op, const Observation& seen, bool is_intermittent);
  const Cause* intermittent_cover(const std::string& op, const Observation& seen);
  bool credit_cover(const Sample& sample, const std::string& op, const Observation& seen,
                    bool is_intermittent);
  Found* evident_owner(const Failure& plainest, const Observation& seen);
  bool joins_known_product(const std::string& op, const Diagnosis& diagnosis);
  Found& enter(const Diagnosis& diagnosis);

  void look_at(const Sample& sample, Examiner& examiner, const Say& say);
  void look_at_intermittent(const Sample& sample, Examiner& examiner, const Say& say);
  void look_at_regression(const Sample& sample, const Failure& plainest, const Observation& seen);

  std::vector<Known> known_;
  std::map<std::string, int64_t> known_hits_;
  std::vector<Found> found_;
  FailurePool waiting_;
};

}  // namespace kvassay::campaign
