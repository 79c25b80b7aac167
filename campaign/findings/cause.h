// Describes what sets one fault apart from another, in a form that a night can store.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "campaign/findings/failure.h"
#include "harness/shrinking/needs.h"

namespace kvassay::campaign {

// What a failure looks like, independent of the sizes and values of its call.
struct Symptom {
  static Symptom of(const harness::Fault& fault, harness::CallKind input);

  auto operator<=>(const Symptom&) const = default;

  harness::CallKind input = {};
  harness::Fault::Kind kind = {};
  std::string what;
  // The source lines that a crash or an exception came from. Empty if they are not known.
  std::string location;
};

// The parts of a failure that are compared with a cause: its symptom, and its call's features.
struct Observation {
  static Observation of(const Failure& failure);

  Symptom symptom;
  harness::Features features;
};

// One way in which a fault shows: calls that meet these needs fail with this symptom.
struct Pattern {
  bool operator==(const Pattern&) const = default;
  bool looks_like(const Symptom& seen) const;

  Symptom symptom;
  harness::Needs needs;
};

struct Cause {
  bool operator==(const Cause&) const = default;
  bool empty() const { return patterns.empty(); }
  // Whether this cause explains the failure. For an intermittent cause, the caller must also show
  // by reruns that the failure is intermittent.
  bool covers(const Observation& failure) const;
  bool is_by_chance() const { return is_intermittent && earlier_call.empty(); }
  std::string text() const;  // What the call needs, such as "requests = 3". May be empty.

  std::vector<Pattern> patterns = {};  // The first pattern comes from the finding's own case.
  std::string message = {};            // The first line of that case's details, without digits.
  bool is_intermittent = false;        // The same call sometimes passes.
  int64_t reruns = 0;  // If the fault is intermittent, how often the finding's own case was rerun.
  int64_t failed_reruns = 0;
  // If the call fails only after another call, this describes that earlier one. The finding's case
  // then holds both.
  std::string earlier_call = {};
};

// The cause of a failure whose call has these needs.
Cause cause_of(const Failure& failure, harness::Needs needs);
// Guesses the cause of a finding that was stored without one. The fault is presumed to need all the
// sizes of its case.
Cause presumed_cause(const harness::Case& shrunk, const harness::Fault& fault,
                     bool is_intermittent);

// Whether two causes that were found separately look like forms of one fault.
bool is_same_fault(const Cause& one, const Cause& other);
// Whether both faults show once a product of the same sizes passes about the same threshold.
bool share_a_product(const Cause& one, const Cause& other);
// Whether a failure can be given this cause without any experiment on its sizes. That is so if it
// needs the same layouts, makes a stray access on the same line, or shows the same missing check.
bool is_evidently_of(const Cause& cause, const Pattern& unexamined);
// Extends `kept` so that it also covers the failures that `other` covers.
void absorb(Cause& kept, const Cause& other);
// Loosens a cause so that it covers one more failure, which is known to come from the same fault.
void widen(Cause& cause, const Observation& failure);

// Returns how often a finding's own case must run for its fault to show almost certainly.
int64_t reruns_to_show(const Cause& cause);

// Whether a finding's own case, which has just failed again, shows the same fault as before. If the
// fault has only moved to other source lines, the cause is updated to those.
bool still_shows(Cause& cause, const harness::Fault& fault);

std::string_view input_name(harness::CallKind kind);  // The name that JSON files use for the kind.

}  // namespace kvassay::campaign
