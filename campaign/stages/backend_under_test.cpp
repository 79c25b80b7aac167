#include "campaign/stages/backend_under_test.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "fuzz/features.h"
#include "support/text.h"
#include "support/threads.h"

namespace kvassay::campaign {
namespace {

// Returns the GPUs' names as CUDA_VISIBLE_DEVICES gives them.
std::vector<std::string> gpu_names(int count) {
  const char* chosen = std::getenv("CUDA_VISIBLE_DEVICES");
  const std::vector<std::string_view> listed = support::split(chosen != nullptr ? chosen : "", ',');
  std::vector<std::string> names(count);
  for (int i = 0; i < count; ++i)
    names[i] = i < std::ssize(listed) ? std::string(listed[i]) : std::to_string(i);
  return names;
}

BackendUnderTest open_for_night(BackendChoice choice, const NightOptions& options,
                                NightSummary& night) {
  choice.worker_memory = options.worker_memory;
  // If the GPU has gone, the night must not pass on the PTX machine instead.
  choice.may_emulate_plugin = false;
  const OpenedBackend first = open_backend(choice);
  BackendUnderTest tested{choice.plugin.empty() ? choice.name : first.name, {first}};
  tested.ops = ops_to_test(options.ops, first);
  if (first.visible_gpus <= 1) return tested;
  tested.workers.clear();
  for (const std::string& gpu : gpu_names(first.visible_gpus)) {
    choice.gpu = gpu;
    try {
      tested.workers.push_back(open_backend(choice));
    } catch (const support::CannotRun& reason) {
      night.gaps.push_back({"GPU " + gpu, reason.what(), true});
    }
  }
  if (tested.workers.empty()) throw support::CannotRun(night.gaps.back().why);
  return tested;
}

void require_gpus(const std::list<BackendUnderTest>& backends, const NightOptions& options,
                  const NightSummary& night) {
  int64_t gpus = 0;
  for (const BackendUnderTest& tested : backends) gpus += tested.gpus();
  if (gpus >= options.gpus) return;
  std::string reasons;
  for (const Gap& gap : night.gaps) reasons += fmt::format("\n  {}: {}", gap.what, gap.why);
  throw support::CannotRun(fmt::format("--gpus asks for {}, but this run can test {}{}",
                                       support::counted(options.gpus, "GPU"), gpus, reasons));
}

}  // namespace

std::list<BackendUnderTest> open_backends(const NightOptions& options, NightSummary& night) {
  std::list<BackendUnderTest> backends;
  if (!options.plugin.empty()) {
    if (options.backends.size() > 1)
      throw support::CannotRun("with --plugin, --backend takes one name");
    const std::string place = options.backends.empty() ? "" : options.backends.front();
    backends.push_back(open_for_night(
        {.name = place, .plugin = options.plugin, .ptx_arch = options.ptx_arch}, options, night));
  } else if (!options.backends.empty()) {
    for (const std::string& name : std::set(options.backends.begin(), options.backends.end()))
      backends.push_back(open_for_night({.name = name}, options, night));
  } else {
    try {
      backends.push_back(open_for_night({.name = harness::kGpuBackend}, options, night));
    } catch (const NoGpu& reason) {
      night.gaps.push_back({"Anything on a GPU", reason.what()});
    } catch (const support::CannotRun& reason) {
      night.gaps.push_back({"Anything on a GPU", reason.what(), true});
    }
    night.runs.front().scope.asked.insert(harness::kGpuBackend);
    backends.push_back(open_for_night({.name = harness::kBackendWithoutGpu}, options, night));
  }
  require_gpus(backends, options, night);

  constexpr int64_t kWorkerBytes = int64_t{1} << 30;
  int64_t cores = options.jobs > 0 ? options.jobs : support::affordable_workers(kWorkerBytes);
  // Each GPU's worker keeps a core busy too.
  for (const BackendUnderTest& tested : backends) cores -= tested.gpus();
  const int64_t host_backends = std::ranges::count(backends, 0, &BackendUnderTest::gpus);
  for (BackendUnderTest& tested : backends) {
    if (tested.gpus() > 0) continue;
    tested.workers = std::vector(std::max<int64_t>(cores / host_backends, 1), tested.backend());
  }
  return backends;
}

bool BackendUnderTest::has_returned(const Failure& failure) const {
  return std::ranges::any_of(returned, [&](const Record& record) {
    return record.subject == failure.op && record.needs.covers(Observation::of(failure));
  });
}

void BackendUnderTest::note_reached(const std::vector<uint32_t>& features) {
  for (const uint32_t feature : features) {
    if (feature < fuzz::kShapeFeatures) continue;
    const size_t edge = feature - fuzz::kShapeFeatures;
    if (edge >= edges_reached.size()) edges_reached.resize(edge + 1);
    edges_reached[edge] = true;
  }
}

void BackendUnderTest::share_out(
    size_t count, const std::function<void(size_t, const OpenedBackend&)>& work) const {
  std::atomic<size_t> next = 0;
  support::on_threads(workers.size(), [&](size_t worker) {
    for (size_t index = next++; index < count; index = next++) work(index, workers[worker]);
  });
}

}  // namespace kvassay::campaign
