#pragma once

#include <memory>

#include "fuzz/channel.h"
#include "fuzz/protocol.h"
#include "harness/backends/backend.h"

namespace kvassay::fuzz {

// Each worker program defines this. Throws harness::Unsupported.
std::unique_ptr<harness::Backend> make_backend();

void replay_cases(const Job& job, harness::Backend& backend, const Channel& channel);
void fuzz_until_stopped(const Job& job, harness::Backend& backend, const Channel& channel);

}  // namespace kvassay::fuzz
