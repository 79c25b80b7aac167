// Formats a violation as a report. Its first seven lines match SGLang's.
#pragma once

#include <string>

#include "guard/guard.h"

namespace kvassay::guard {

std::string tag_name(int64_t tag);  // "HEAD_K_FULL"
bool is_sweep(int64_t tag);
std::string reason_names(int64_t reasons, std::string_view separator);

struct ReportContext {
  int64_t total_violations;
  bool ring_overflow;
  int64_t step_when_pumped;
};

std::string report_of(const GuardViolation& violation, const ReportContext& context);

}  // namespace kvassay::guard
