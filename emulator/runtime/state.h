// State that the parts of the emulated runtime share.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <span>

#include "emulator/runtime/emulator.h"
#include "emulator/runtime/schedule.h"

namespace kvassay::emulator {

const Config& config();
Schedule& schedule();
Usage& usage();

// The device is an A100, unless a front end makes it an H100.
void become_hopper();
bool is_hopper();
size_t most_shared_bytes();  // Of a block.

// The device memory or pinned memory that holds this address. Empty if there is none.
std::span<const std::byte> allocation_around(const void* pointer);

// Records `error` for cudaGetLastError and returns it.
cudaError_t fail(cudaError_t error, const char* reason);

// Work runs only when the host waits for it, so that a missing wait shows.
cudaError_t enqueue(cudaStream_t stream, std::function<void()> work);
// From now on it runs as soon as it is queued. A framework on the CPU never waits for a stream.
void do_work_at_once();

// Whatever the last launch has done is complete before the next begins, even if that asks to
// overlap.
void separate_launches();

// cudaSuccess, unless a capture is under way, which is then invalidated. `call` says why.
cudaError_t forbid_capture(const char* call);

}  // namespace kvassay::emulator
