// Describes what sets one fault apart from another, in a form that a night can store.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "campaign/findings/failure.h"
#include "harness/shrinking/needs.h"

namespace kvassay::campaign {

// How a failure looks, whatever its call.
struct Symptom {
  static Symptom of(const harness::Fault& fault, harness::CallKind input);

  auto operator<=>(const Symptom&) const = default;

  harness::CallKind input = {};
  harness::Fault::Kind kind = {};
  std::string what;
  // The source lines that a crash or an exception came from. Empty if they are not known.
  std::string location;
};

// All that is compared of a failure.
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
  // An intermittent cause accounts for a failure only if reruns also show that to be intermittent.
  bool covers(const Observation& failure) const;
  bool is_by_chance() const { return is_intermittent && earlier_call.empty(); }
  std::string text() const;  // What the call needs, such as "requests = 3". May be empty.

  std::vector<Pattern> patterns = {};  // The first is that of the finding's own case.
  std::string message = {};            // The first line of that case's details.
  bool is_intermittent = false;        // The same call sometimes passes.
  int64_t reruns = 0;                  // Of the finding's own case, if it is intermittent.
  int64_t failed_reruns = 0;
  // If the call fails only after another, this describes that one. The finding's case holds both.
  std::string earlier_call = {};
};

// The cause of a failure whose call has these needs.
Cause cause_of(const Failure& failure, harness::Needs needs);
// For a finding that was stored without a cause. It is taken to need all the sizes of its case.
Cause presumed_cause(const harness::Case& shrunk, const harness::Fault& fault,
                     bool is_intermittent);

// Whether two causes that were found apart look like forms of one fault.
bool is_same_fault(const Cause& one, const Cause& other);
// Whether both show once the product of the same sizes passes about the same threshold.
bool share_a_product(const Cause& one, const Cause& other);
// Whether a failure has this cause whatever the sizes of its call: it needs the same layouts, goes
// astray on the same line, or shows the same missing check.
bool is_evidently_of(const Cause& cause, const Pattern& unexamined);
// Makes `kept` cover what `other` does.
void absorb(Cause& kept, const Cause& other);
// Makes a cause cover one more failure, which is known to be of its fault.
void widen(Cause& cause, const Observation& failure);

// How many runs of a finding's own case make it all but certain that the fault shows.
int64_t reruns_to_show(const Cause& cause);

// Whether a finding's own case, which has just failed again, shows the same fault as before. If it
// does, the cause takes on the line numbers that its source now has.
bool still_shows(Cause& cause, const harness::Fault& fault);

std::string_view input_name(harness::CallKind kind);  // As JSON files have it.

}  // namespace kvassay::campaign
