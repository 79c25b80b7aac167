#include "fuzz/worker/jobs.h"

std::unique_ptr<kvassay::harness::Backend> kvassay::fuzz::make_backend(
    const std::string& /*plugin*/) {
  return harness::make_device_backend();
}
