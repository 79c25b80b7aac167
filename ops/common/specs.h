#pragma once

#include <string_view>

#include "harness/declared/spec.h"
#include "harness/json/json_node.h"
#include "ops/common/namespace.h"

namespace kvassay::ops {

// Reads a built-in op's spec, in the JSON that docs/declaring-an-op.md gives.
inline Spec read_spec(std::string_view json) { return Spec::read(JsonNode::parse(json)); }

}  // namespace kvassay::ops
