// The name under which a kernel for either attention op limits the queries of one request.
#pragma once

#include <string_view>

#include "harness/specs/op.h"
#include "ops/common/namespace.h"

namespace kvassay::ops {

inline constexpr std::string_view kQueriesPerRequest = "queries_per_request";

// Returns each request's number of queries from the call's cu_seqlens_q, which may be absent or
// invalid.
NamedSizes queries_per_request(const Case& call);

}  // namespace kvassay::ops
