#include "core/ops/plan_offsets.h"
#include "reference/planner.h"
#include "reference/reference.h"

namespace kvassay::reference {

Outcome plan_offsets(const PlanOffsetsArgs& args) {
  check(args);
  Planner planner(args.batch);
  planner.write_offsets(args);
  return finish({.bad_data = planner.saw_bad_data()}, args.status);
}

}  // namespace kvassay::reference
