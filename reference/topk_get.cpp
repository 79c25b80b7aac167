#include "core/ops/topk_get.h"
#include "reference/reference.h"
#include "reference/views.h"

namespace kvassay::reference {

Outcome topk_get(const TopkGetArgs& args) {
  check_and_read_slots(args, read_host_integers);
  const auto table = matrix<int32_t>(args.req_to_token);
  int64_t token = 0;
  for (int64_t position = args.start_len; position < table.cols() && position + 1 < args.seqlen;
       ++position) {
    slice<int32_t>(args.topk, token++) =
        slice<int32_t>(args.host_buffer, table(args.req_pool_idx, position));
  }
  eigen_assert(token == args.topk.shape[0]);
  return {};
}

}  // namespace kvassay::reference
