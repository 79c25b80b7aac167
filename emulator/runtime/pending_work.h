#pragma once

namespace kvassay::emulator {

// Whether any stream holds work that nobody has waited for. Work runs only when it is waited for.
bool has_pending_work();

}  // namespace kvassay::emulator
