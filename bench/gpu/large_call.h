// Times a call that is too large for the reference. Only excerpts of it are checked.
#pragma once

#include "bench/gpu/gpu_subject.h"
#include "bench/workloads.h"

namespace kvassay::bench {

// Our own subject must come first. Subjects that lack the op are skipped.
Row measure_large(const Workload& workload, const std::vector<GpuSubject*>& subjects);

}  // namespace kvassay::bench
