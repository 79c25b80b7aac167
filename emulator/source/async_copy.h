#pragma once

namespace kvassay::emulator {

// Forgets the copies that the running thread never waited for, as it exits.
void drop_copies_in_flight();

}  // namespace kvassay::emulator
