#include "ops/attention/request_sizes.h"

#include "core/arithmetic.h"

namespace kvassay::ops {

NamedSizes queries_per_request(const Case& call) {
  const auto found = call.args.find("cu_seqlens_q");
  const auto* bounds = found != call.args.end() ? std::get_if<TensorData>(&found->second) : nullptr;
  if (bounds == nullptr || is_float(bounds->dtype) || !bounds->has_values) return {};
  NamedSizes sizes;
  for (int64_t i = 1, count = bounds->count(); i < count; ++i) {
    sizes.emplace_back(kQueriesPerRequest,
                       saturating_add(bounds->get(i), saturating_multiply(bounds->get(i - 1), -1)));
  }
  return sizes;
}

}  // namespace kvassay::ops
