// Handles SIGINT, SIGTERM and SIGHUP for the command and for the processes that it has started.
#pragma once

namespace kvassay::support {

// From now on, an interrupt that ends the command first kills every process that the command has
// started, and every process that those have started. Call this before starting one.
void end_children_on_interrupt();

// From now on the first interrupt is only noted, so that a run can end with its results. A later
// one ends the command at once.
void catch_interrupts();
bool was_interrupted();

// Never returns if an interrupt is ending the command. Call this after a child has died, so that
// a death that the interrupt has caused is not reported as a crash.
void halt_if_ending();

}  // namespace kvassay::support
