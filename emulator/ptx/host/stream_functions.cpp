// The runtime's functions that are about streams, events and graphs.
#include <cuda_runtime_api.h>

#include "emulator/ptx/host/stand_in.h"
#include "emulator/ptx/machine/launch.h"

namespace kvassay::emulator::ptx {
namespace {

cudaError_t create_stream(cudaStream_t* stream) { return cudaStreamCreateWithFlags(stream, 0); }
cudaError_t create_event(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, 0); }

cudaError_t record_event(cudaEvent_t event, cudaStream_t stream) {
  return cudaEventRecordWithFlags(event, stream, cudaEventRecordDefault);
}

cudaError_t wait_for_event(cudaStream_t /*stream*/, cudaEvent_t event, unsigned /*flags*/) {
  if (cudaEventQuery(event) != cudaErrorCapturedEvent) return cudaEventSynchronize(event);
  cudaGetLastError();
  give_up("a capture of more than one stream");
  return cudaSuccess;
}

// The machine keeps no time, so that a run repeats. Any two events are a millisecond apart.
cudaError_t get_elapsed_time(float* milliseconds, cudaEvent_t /*start*/, cudaEvent_t end) {
  *milliseconds = 1;
  return cudaEventQuery(end);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
KVASSAY_STAND_IN(cudaStreamCreate, create_stream);
KVASSAY_STAND_IN(cudaStreamCreateWithPriority, cudaStreamCreateWithFlags);
KVASSAY_STAND_IN(cudaStreamWaitEvent, wait_for_event);
// A host that asks whether work is done would otherwise ask for ever.
KVASSAY_STAND_IN(cudaStreamQuery, cudaStreamSynchronize);
KVASSAY_STAND_IN(cudaEventQuery, cudaEventSynchronize);
KVASSAY_STAND_IN(cudaEventCreate, create_event);
KVASSAY_STAND_IN(cudaEventRecord, record_event);
KVASSAY_STAND_IN(cudaEventElapsedTime, get_elapsed_time);
KVASSAY_STAND_IN(cudaEventElapsedTime_v2, get_elapsed_time);
KVASSAY_AS_EMULATED(cudaStreamCreateWithFlags);
KVASSAY_AS_EMULATED(cudaStreamDestroy);
KVASSAY_AS_EMULATED(cudaStreamSynchronize);
KVASSAY_AS_EMULATED(cudaStreamIsCapturing);
KVASSAY_AS_EMULATED(cudaStreamGetId);
KVASSAY_AS_EMULATED(cudaStreamBeginCapture);
KVASSAY_AS_EMULATED(cudaStreamEndCapture);
KVASSAY_AS_EMULATED(cudaEventCreateWithFlags);
KVASSAY_AS_EMULATED(cudaEventRecordWithFlags);
KVASSAY_AS_EMULATED(cudaEventSynchronize);
KVASSAY_AS_EMULATED(cudaEventDestroy);
KVASSAY_AS_EMULATED(cudaGraphInstantiate);
KVASSAY_AS_EMULATED(cudaGraphLaunch);
KVASSAY_AS_EMULATED(cudaGraphDestroy);
KVASSAY_AS_EMULATED(cudaGraphExecDestroy);
// NOLINTEND(readability-identifier-naming)

}  // namespace kvassay::emulator::ptx
