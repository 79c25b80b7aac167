// Turns what a dying worker printed into a fault, worded the same way each time that it happens.
#pragma once

#include <string_view>

#include "campaign/workers/worker_watch.h"
#include "harness/judging/verdict.h"

namespace kvassay::campaign {

// The `what` of every fault that describe_memory_excess() gives.
inline constexpr std::string_view kPassedMemoryLimit = "the worker passed its memory limit";

harness::Fault describe_death(int wait_status, std::string_view output);
harness::Fault describe_hang(support::Seconds limit, std::string_view output);
harness::Fault describe_memory_excess(const MemoryExcess& excess);

}  // namespace kvassay::campaign
