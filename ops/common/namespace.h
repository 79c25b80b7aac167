#pragma once

namespace kvassay::harness {}

namespace kvassay::ops {

// A descriptor is written almost wholly in the harness's terms: Case, Draw, TensorData and so on.
using namespace harness;

}  // namespace kvassay::ops
