// Tensors are read in two steps, so that a file's sizes are all known before any is allocated.
#pragma once

#include "harness/cases/json_node.h"
#include "harness/cases/tensor_data.h"

namespace kvassay::harness {

// Everything but the values. Only an expected tensor may have none.
TensorData read_tensor_header(const JsonNode& node, bool may_lack_values);
void read_tensor_values(const JsonNode& node, TensorData& tensor);

}  // namespace kvassay::harness
