// Reads the children and the memory of running processes from Linux's /proc. A process that has
// ended has no children and holds no memory.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <vector>

namespace kvassay::support {

std::vector<pid_t> children_of(pid_t process);
// The process, then its children, their children and so on, whichever process groups they are in.
std::vector<pid_t> process_tree(pid_t root);
void kill_process_tree(pid_t root);

// The bytes that a process holds in memory or in swap. This leaves out mapped files, and addresses
// that were reserved and never touched, of which ASan, CUDA and sparse tensors take terabytes.
int64_t memory_held_by(pid_t process);

}  // namespace kvassay::support
