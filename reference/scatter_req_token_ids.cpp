#include <algorithm>

#include "core/ops/scatter_req_token_ids.h"
#include "reference/reference.h"
#include "reference/views.h"

namespace kvassay::reference {

Outcome scatter_req_token_ids(const ScatterArgs& args) {
  check(args);
  const auto tokens = vector<int64_t>(args.flat_in);
  const auto offsets = vector<int64_t>(args.offsets);
  const auto rows = vector<int64_t>(args.req_pool_indices);
  auto pool = matrix<int32_t>(args.pool_out);
  const int64_t bs = rows.size();

  if (offsets(0) != 0 || offsets(bs) != tokens.size() ||
      (offsets.tail(bs) < offsets.head(bs)).any()) {
    return finish({.bad_data = true}, args.status);
  }
  Outcome outcome;
  for (int64_t request = 0; request < bs; ++request) {
    const int64_t length = offsets(request + 1) - offsets(request);
    if (length == 0) continue;
    if (!within(rows(request), pool.rows())) {
      outcome.bad_data = true;
      continue;
    }
    const int64_t kept = std::min(length, pool.cols());
    pool.row(rows(request)).head(kept) = tokens.segment(offsets(request), kept).cast<int32_t>();
  }
  return finish(outcome, args.status);
}

}  // namespace kvassay::reference
