#pragma once

namespace kvassay::ops {

// Makes the built-in ops known to the harness. Each program calls this once, before it uses any op.
void register_built_in_ops();

}  // namespace kvassay::ops
