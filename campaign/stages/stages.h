// Declares the stages of a night. Each tests one thing, and records what passed and what failed.
#pragma once

#include <optional>
#include <string>

#include "campaign/stages/backend_under_test.h"
#include "campaign/stages/stage_context.h"

namespace kvassay::campaign {

// These are declared in the order in which a night runs them.
void recheck_findings(StageContext& context, BackendUnderTest& tested, support::Deadline deadline);
void replay_corpus(StageContext& context, BackendUnderTest& tested);
void replay_pending(StageContext& context, BackendUnderTest& tested);
void replay_inputs(StageContext& context, BackendUnderTest& tested, support::Deadline deadline);
void read_edge_places(StageContext& context, BackendUnderTest& tested);  // For measure_coverage().
void run_properties(StageContext& context, BackendUnderTest& tested, support::Deadline deadline);
void run_sanitizers(StageContext& context, BackendUnderTest& tested, support::Deadline deadline);
void run_benchmarks(StageContext& context, support::Deadline deadline);
void fuzz_in_turns(StageContext& context);
void examine_findings(StageContext& context);
void measure_coverage(StageContext& context);
void doubt_unreplayed_cases(StageContext& context, const BackendUnderTest& tested);

// Runs one property, with `params` as RapidCheck's RC_PARAMS. Gives nothing if the time ran out.
std::optional<NightFinding> check_property(const StageContext& context,
                                           const BackendUnderTest& tested, const std::string& name,
                                           const std::string& params, support::Deadline deadline);

}  // namespace kvassay::campaign
