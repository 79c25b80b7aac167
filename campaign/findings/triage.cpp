#include "campaign/findings/triage.h"

#include <fmt/format.h>

#include <algorithm>

#include "campaign/findings/examiner.h"
#include "support/text.h"

namespace kvassay::campaign {
namespace {

using harness::CallKind;

// Each finding may take the whole time limit to examine, and an op with more faults than this is
// badly broken anyway.
constexpr int kMostFindingsOfAnOp = 24;
// A finding with this many patterns is loosened to cover the next failure, instead of being
// diagnosed yet again.
constexpr size_t kMostPatterns = 4;
constexpr size_t kMostOrigins = 20;
constexpr size_t kMostSymptoms = 20;

void credit(Finding& finding, const FailurePool::Sample& sample) {
  const Failure& failure = sample.failure;
  finding.hits += sample.hits;
  finding.passed_before |= failure.passed_before;
  if (finding.symptoms.size() < kMostSymptoms) finding.symptoms.insert(failure.fault.what);
  if (!failure.origin.empty() && finding.origins.size() < kMostOrigins)
    finding.origins.insert(failure.origin);
}

Cause unexamined_cause(const Failure& failure, const Observation& seen) {
  return cause_of(failure, presumed_needs(*failure.call, seen.features, /*is_shrunk=*/false));
}

bool is_of_one_sort(const Symptom& one, const Symptom& other) {
  return one.kind == other.kind && one.location == other.location &&
         (one.input == other.input || (one.input == CallKind::kValid && one.what == other.what));
}

std::string how_often(const Cause& cause) {
  if (cause.reruns == 0)
    return "The case did not fail again, and there was no time to measure how often it fails.";
  if (cause.failed_reruns == 0) {
    return fmt::format(
        "Its case failed in none of {}. The fault is rare, or depends on earlier calls.",
        support::counted(cause.reruns, "rerun"));
  }
  if (cause.failed_reruns == cause.reruns) {
    return fmt::format(
        "Its case has passed at least once, but failed in {0} of {0} reruns in one process. The "
        "fault may depend on earlier calls, which a longer --shrink-time may find.",
        support::with_commas(cause.reruns));
  }
  return fmt::format("It does not fail every time: its case failed in {} of {}.",
                     support::with_commas(cause.failed_reruns),
                     support::counted(cause.reruns, "rerun"));
}

// Returns advice on how to rule out a kind of call, if the finding's case has a feature that the
// kernel has not promised to support.
std::string how_to_narrow(const Finding& finding, const OpenedBackend& backend) {
  const auto support = backend.supports.find(finding.op);
  if (support == backend.supports.end() || finding.cause.is_intermittent) return "";
  const std::vector<harness::Support::Liberty> liberties =
      support->second.liberties_of(*finding.call);
  if (liberties.empty()) return "";
  return fmt::format(
      "{}{}If the kernel is not meant for {}, have it refuse such a call, or state {}.",
      liberties.front().usual_cause, liberties.front().usual_cause.empty() ? "" : "\n",
      liberties.front().what,
      backend.is_python_plugin() ? liberties.front().in_python : liberties.front().in_json);
}

}  // namespace

void Triage::know(std::string id, std::string op, Cause cause) {
  known_.push_back({std::move(id), std::move(op), std::move(cause)});
}

const Triage::Known* Triage::known_cover(const std::string& op, const Observation& seen,
                                         bool is_intermittent) const {
  const auto known = std::ranges::find_if(known_, [&](const Known& each) {
    return each.op == op && each.cause.is_intermittent == is_intermittent &&
           each.cause.covers(seen);
  });
  return known != known_.end() ? &*known : nullptr;
}

Triage::Found* Triage::found_cover(const std::string& op, const Observation& seen,
                                   bool is_intermittent) {
  const auto found = std::ranges::find_if(found_, [&](const Found& each) {
    const Cause& cause = each.finding.cause;
    return each.finding.op == op && cause.is_intermittent == is_intermittent && cause.covers(seen);
  });
  return found != found_.end() ? &*found : nullptr;
}

const Cause* Triage::intermittent_cover(const std::string& op, const Observation& seen) {
  if (const Known* known = known_cover(op, seen, /*is_intermittent=*/true)) return &known->cause;
  const Found* found = found_cover(op, seen, /*is_intermittent=*/true);
  return found != nullptr ? &found->finding.cause : nullptr;
}

// Adds the sample's hits to a finding that covers `seen`. Returns false if there is none.
bool Triage::credit_cover(const Sample& sample, const std::string& op, const Observation& seen,
                          bool is_intermittent) {
  // A case that passed before cannot be explained by a known steady fault, which would have failed
  // it then too.
  const bool can_be_known = is_intermittent || !sample.failure.passed_before;
  if (const Known* known = known_cover(op, seen, is_intermittent); known && can_be_known) {
    known_hits_[known->id] += sample.hits;
    return true;
  }
  Found* found = found_cover(op, seen, is_intermittent);
  if (found != nullptr) credit(found->finding, sample);
  return found != nullptr;
}

const Failure* Triage::add(Failure failure) {
  Observation seen = Observation::of(failure);
  Sample sample{std::move(failure), std::move(seen)};
  if (credit_cover(sample, sample.failure.op, sample.seen, /*is_intermittent=*/false))
    return nullptr;
  const Sample* first = waiting_.add(std::move(sample.failure), std::move(sample.seen));
  // Most likely it is the known intermittent fault, although only a rerun can tell.
  if (first == nullptr || known_cover(first->failure.op, first->seen, /*is_intermittent=*/true))
    return nullptr;
  return &first->failure;
}

// Returns a finding of this run that the failure belongs to whatever the sizes of its call, or
// null.
Triage::Found* Triage::evident_owner(const Failure& plainest, const Observation& seen) {
  const Pattern unexamined{seen.symptom,
                           presumed_needs(*plainest.call, seen.features, /*is_shrunk=*/true)};
  for (Found& found : found_) {
    if (found.finding.op != plainest.op || found.finding.cause.is_intermittent) continue;
    if (is_evidently_of(found.finding.cause, unexamined)) return &found;
    if (!found.is_complete && is_of_one_sort(found.own.symptom, seen.symptom)) return &found;
  }
  return nullptr;
}

// Makes a new finding of a diagnosis, or adds it to the finding whose fault it is.
Triage::Found& Triage::enter(const Diagnosis& diagnosis) {
  Found fresh{Finding::of(diagnosis.failure, diagnosis.cause), Observation::of(diagnosis.failure),
              diagnosis.is_complete};
  const Cause& cause = diagnosis.cause;
  // If the new cause covers an earlier finding's own case, then that finding's needs were too
  // narrow, and the new one takes its place.
  const auto is_explained = [&](const Found& old) {
    return diagnosis.is_complete && !old.finding.passed_before && !cause.is_intermittent &&
           !old.finding.cause.is_intermittent && cause.covers(old.own);
  };
  for (Found& old : found_) {
    if (old.finding.op != fresh.finding.op) continue;
    if (is_explained(old)) {
      std::swap(old, fresh);
    } else if (!is_same_fault(old.finding.cause, cause)) {
      continue;
    }
    absorb(old.finding.cause, fresh.finding.cause);
    old.finding.hits += fresh.finding.hits;
    old.finding.symptoms.merge(fresh.finding.symptoms);
    old.finding.origins.merge(fresh.finding.origins);
    return old;
  }
  return found_.emplace_back(std::move(fresh));
}

void Triage::look_at_intermittent(const Sample& sample, Examiner& examiner, const Say& say) {
  const Failure& failure = sample.failure;
  if (credit_cover(sample, failure.op, sample.seen, /*is_intermittent=*/true)) return;
  Cause bare = cause_of(failure, {});
  bare.is_intermittent = true;
  auto same = std::ranges::find_if(found_, [&](const Found& each) {
    return each.finding.op == failure.op && is_same_fault(each.finding.cause, bare);
  });
  if (same == found_.end() && say)
    say(fmt::format("Measuring how often it fails: {}: {}", failure.op, failure.fault.what));
  Finding& finding =
      (same != found_.end() ? *same : enter(examiner.diagnose_intermittent(failure))).finding;
  widen(finding.cause, sample.seen);
  credit(finding, sample);
}

// Handles a case that passed before, and that now fails within the needs of a known finding. It is
// not shrunk, because shrinking would only lead to that finding's case.
void Triage::look_at_regression(const Sample& sample, const Failure& plainest,
                                const Observation& seen) {
  const auto same = std::ranges::find_if(found_, [&](const Found& each) {
    return each.finding.op == plainest.op && each.finding.passed_before &&
           !each.finding.cause.is_intermittent && is_of_one_sort(each.own.symptom, seen.symptom);
  });
  Found& found = same != found_.end()
                     ? *same
                     : found_.emplace_back(Finding::of(plainest, unexamined_cause(plainest, seen)),
                                           seen, true);
  widen(found.finding.cause, seen);
  credit(found.finding, sample);
}

// A fault that depends on a product of sizes may turn up with other factors than before. If a known
// finding has the same product, it is extended to cover these.
bool Triage::joins_known_product(const std::string& op, const Diagnosis& diagnosis) {
  if (!diagnosis.is_complete) return false;
  const auto known = std::ranges::find_if(known_, [&](const Known& each) {
    return each.op == op && share_a_product(each.cause, diagnosis.cause);
  });
  if (known != known_.end()) absorb(known->cause, diagnosis.cause);
  return known != known_.end();
}

void Triage::look_at(const Sample& sample, Examiner& examiner, const Say& say) {
  examiner.begin();
  const std::optional<Failure> again = examiner.rerun(sample.failure);
  if (!again) return look_at_intermittent(sample, examiner, say);

  const Failure plainest = examiner.plainest(*again);
  const std::string& op = plainest.op;
  const Observation seen = Observation::of(plainest);
  if (credit_cover(sample, op, seen, /*is_intermittent=*/false)) return;
  Found* owner = evident_owner(plainest, seen);
  if (owner == nullptr && (!examiner.fails_every_time(plainest, intermittent_cover(op, seen)) ||
                           !examiner.fails_afresh(plainest)))
    return look_at_intermittent(sample, examiner, say);
  if (owner == nullptr && known_cover(op, seen, /*is_intermittent=*/false) != nullptr)
    return look_at_regression(sample, plainest, seen);

  const auto is_covered = [&](const Failure& candidate) {
    const Observation imagined = Observation::of(candidate);
    return known_cover(op, imagined, false) != nullptr ||
           found_cover(op, imagined, false) != nullptr;
  };
  // Shrinking may slip from this fault to another. That one is then covered, and is avoided in the
  // next round.
  for (int round = 1; owner == nullptr; ++round) {
    if (say) say(fmt::format("Shrinking a case of {}: {}", op, plainest.fault.what));
    examiner.begin();
    const Diagnosis diagnosis = examiner.diagnose_steady(plainest, is_covered);
    if (diagnosis.cause.is_intermittent && credit_cover(sample, op, seen, true)) return;
    if (!sample.failure.passed_before && joins_known_product(op, diagnosis) &&
        credit_cover(sample, op, seen, /*is_intermittent=*/false))
      return;
    Found& found = enter(diagnosis);
    constexpr int kMostRounds = 3;
    if (found.finding.cause.covers(seen) || diagnosis.cause.is_intermittent || !found.is_complete ||
        found.finding.cause.patterns.size() >= kMostPatterns || round == kMostRounds)
      owner = &found;
  }
  widen(owner->finding.cause, seen);
  credit(owner->finding, sample);
}

void Triage::examine(CaseRunner& runner, ExaminationTimes times, const Say& say) {
  Examiner examiner(runner, times);
  std::map<std::string, support::Seconds> spent;  // By op.
  bool is_out_of_time = times.time <= 0;
  for (const Sample* sample : waiting_.in_order()) {
    const std::string op = sample->failure.op;
    if (!credit_cover(*sample, op, sample->seen, /*is_intermittent=*/false)) {
      // Each finding earns its op the time to look for one more.
      const auto findings =
          std::ranges::count_if(found_, [&](const Found& each) { return each.finding.op == op; });
      const bool has_had_its_share =
          findings >= kMostFindingsOfAnOp ||
          spent[op].count() > static_cast<double>(findings + 1) * times.time;
      if (is_out_of_time || has_had_its_share) continue;
      const support::Clock::time_point start = support::Clock::now();
      try {
        look_at(*sample, examiner, say);
      } catch (const support::OutOfTime&) {
        is_out_of_time = true;
        continue;
      }
      spent[op] += support::Clock::now() - start;
    }
    waiting_.remove(sample);
  }
  for (Found& found : found_) found.advice = how_to_narrow(found.finding, runner.backend());
}

std::vector<Finding> Triage::findings() const {
  std::vector<Found> all = found_;
  const size_t examined = all.size();
  std::vector<int64_t> unexamined(examined);
  for (const Sample* sample : waiting_.in_order()) {
    auto same = std::ranges::find_if(all, [&](const Found& each) {
      return each.finding.op == sample->failure.op &&
             is_of_one_sort(each.own.symptom, sample->seen.symptom);
    });
    if (same == all.end()) {
      const Cause cause = unexamined_cause(sample->failure, sample->seen);
      same = all.insert(same, {Finding::of(sample->failure, cause), sample->seen, false});
    }
    const auto index = static_cast<size_t>(same - all.begin());
    if (index < examined) {
      unexamined[index] += sample->hits;
    } else {
      widen(same->finding.cause, sample->seen);
    }
    credit(same->finding, *sample);
  }

  std::vector<Finding> findings;
  for (size_t i = 0; i < all.size(); ++i) {
    Finding& finding = findings.emplace_back(std::move(all[i].finding));
    finding.fault.cause = finding.cause.text();
    // A fault that was met only during shrinking has no hits.
    finding.hits = std::max<int64_t>(finding.hits, 1);
    finding.is_examined = all[i].is_complete;
    if (finding.cause.is_by_chance()) finding.caveats.push_back(how_often(finding.cause));
    if (i < examined && !all[i].advice.empty()) finding.caveats.push_back(all[i].advice);
    if (i >= examined) {
      finding.caveats.emplace_back(
          "It was not examined, so it may stand for several faults that look alike.");
    } else if (!all[i].is_complete) {
      finding.caveats.emplace_back(
          "The time ran out while it was examined, so it may stand for several faults that look "
          "alike.");
    } else if (unexamined[i] > 0) {
      finding.caveats.push_back(fmt::format(
          "Its count includes {} that could not be examined and may have another cause.",
          support::counted(unexamined[i], "failure")));
    }
  }
  return findings;
}

int64_t Triage::count() const { return std::ssize(found_) + waiting_.symptom_count(); }

}  // namespace kvassay::campaign
