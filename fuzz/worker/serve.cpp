#include <malloc.h>

#include <exception>

#include "fuzz/shared_memory.h"
#include "fuzz/worker/jobs.h"
#include "harness/backends/gpu_driver.h"
#include "harness/backends/kernel_call.h"
#include "harness/specs/backend_abilities.h"

namespace kvassay::fuzz {
namespace {

// Or each large case would map its memory afresh, and spend most of its time on page faults.
void keep_freed_memory() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
}

}  // namespace

void serve(const Channel& channel, const std::function<std::unique_ptr<harness::Backend>()>& make) {
  std::unique_ptr<harness::Backend> backend;
  try {
    backend = make();
  } catch (const std::exception& error) {
    channel.send(
        encode(Greeting{.description = error.what(),
                        .has_no_gpu = dynamic_cast<const harness::NoGpu*>(&error) != nullptr}));
    return;
  }
  const std::string name(backend->name());
  Greeting greeting{true, backend->device(), name, name};
  if (const harness::Plugin* plugin = as_plugin(*backend)) {
    greeting.runs_on = plugin->runs_on();
    greeting.slow_imports = plugin->slow_imports();
    greeting.declarations = {plugin->declarations().begin(), plugin->declarations().end()};
    for (const harness::Op* op : harness::all_ops()) {
      if (!op->declaration().empty()) greeting.specs.emplace_back(op->declaration());
    }
  }
  if (harness::abilities_of(greeting.runs_on).is_gpu) {
    greeting.visible_gpus = harness::visible_gpus();
    greeting.spare_gpu_bytes = harness::Gpu().bytes_for_other_processes();
  }
  channel.send(encode(greeting));
  const int activity_file = channel.receive_file();
  const std::optional<std::string> message = channel.receive();
  if (!message) return;
  static const auto activity = map_shared<harness::KernelActivity>(activity_file);
  harness::publish_kernel_activity(activity.get());
  const auto job = decode<Job>(*message);
  if (!job.is_fuzzing) return replay_cases(job, *backend, channel);
  keep_freed_memory();
  fuzz_until_stopped(job, *backend, channel);
}

}  // namespace kvassay::fuzz
