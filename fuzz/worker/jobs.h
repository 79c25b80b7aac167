#pragma once

#include <functional>
#include <memory>
#include <string>

#include "fuzz/channel.h"
#include "fuzz/protocol.h"
#include "harness/plugins/plugin.h"

namespace kvassay::fuzz {

// Each worker program defines this. `plugin` is a shared library's path, or empty.
std::unique_ptr<harness::Backend> make_backend(const std::string& plugin);

// Does what `kvassay` asks, or tells it why `make` has thrown.
void serve(const Channel& channel, const std::function<std::unique_ptr<harness::Backend>()>& make);

void replay_cases(const Job& job, harness::Backend& backend, const Channel& channel);
void fuzz_until_stopped(const Job& job, harness::Backend& backend, const Channel& channel);

// Null for any other backend.
inline harness::Plugin* as_plugin(harness::Backend& backend) {
  return dynamic_cast<harness::Plugin*>(&backend);
}

}  // namespace kvassay::fuzz
