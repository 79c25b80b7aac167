#include "core/ops/topk_commit.h"
#include "reference/reference.h"
#include "reference/views.h"

namespace kvassay::reference {

Outcome topk_commit(const TopkCommitArgs& args) {
  check(args);
  const auto slots = vector<int64_t>(args.out_cache_loc);
  Outcome outcome;
  for (int64_t token = 0; token < slots.size(); ++token) {
    if (slots(token) >= args.host_buffer.shape[0]) {
      outcome.bad_data = true;
    } else if (slots(token) >= 0) {
      slice<int32_t>(args.host_buffer, slots(token)) =
          slice<int32_t>(args.device_buffer, token).leftCols(args.host_buffer.shape[2]);
    }
  }
  return finish(outcome, args.status);
}

}  // namespace kvassay::reference
