// Finds the backends, and shares the cores and the GPUs out.
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "campaign/stages/stage_context.h"
#include "support/text.h"

namespace kvassay::cli {
namespace {

// As CUDA_VISIBLE_DEVICES names them.
std::vector<std::string> gpu_names(int count) {
  const char* chosen = std::getenv("CUDA_VISIBLE_DEVICES");
  const std::vector<std::string_view> listed = split(chosen != nullptr ? chosen : "", ',');
  std::vector<std::string> names(count);
  for (int i = 0; i < count; ++i)
    names[i] = i < std::ssize(listed) ? std::string(listed[i]) : std::to_string(i);
  return names;
}

// A container may see far more cores than it has memory for.
int affordable_workers() {
  constexpr int64_t kWorkerBytes = int64_t{1} << 30;
  int64_t memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  if (int64_t limit = 0; std::ifstream("/sys/fs/cgroup/memory.max") >> limit)
    memory = std::min(memory, limit);
  return static_cast<int>(std::clamp<int64_t>(memory / kWorkerBytes, 1, usable_cores()));
}

Lane open_lane(BackendChoice choice, const NightlyOptions& options, Night& night) {
  choice.worker_memory = options.worker_memory;
  const Backend first = open_backend(choice);
  Lane lane{choice.plugin.empty() ? choice.name : first.name, {first}};
  lane.ops = ops_to_test(options.ops, first);
  if (first.visible_gpus <= 1) return lane;
  lane.workers.clear();
  for (const std::string& gpu : gpu_names(first.visible_gpus)) {
    choice.gpu = gpu;
    try {
      lane.workers.push_back(open_backend(choice));
    } catch (const CannotRun& reason) {
      night.gaps.push_back({"GPU " + gpu, reason.what(), true});
    }
  }
  if (lane.workers.empty()) throw CannotRun(night.gaps.back().why);
  return lane;
}

void require_gpus(const std::list<Lane>& lanes, const NightlyOptions& options, const Night& night) {
  int64_t gpus = 0;
  for (const Lane& lane : lanes) gpus += lane.gpus();
  if (gpus >= options.gpus) return;
  std::string reasons;
  for (const Gap& gap : night.gaps) reasons += fmt::format("\n  {}: {}", gap.what, gap.why);
  throw CannotRun(fmt::format("--gpus asks for {}, but this run can test {}{}",
                              counted(options.gpus, "GPU"), gpus, reasons));
}

void enter_scope(const Lane& lane, const NightlyOptions& options, Scope& scope) {
  scope.asked.insert(lane.name);
  scope.ran.insert(lane.name);
  for (const harness::Op* op : lane.ops) scope.ran.insert(op_part(lane.name, op->name()));
  if (!options.ops.empty()) scope.excused.insert(lane.name + "/ops");
  for (int64_t gpu = 1; gpu <= lane.gpus(); ++gpu)
    scope.ran.insert(fmt::format("{}/gpus/{}", lane.name, gpu));
  // These stay excused unless their stage gets as far as to look for them.
  for (const char* stage : {"/properties", "/sanitizer", "/workloads"})
    scope.excused.insert(lane.name + stage);
}

}  // namespace

std::list<Lane> open_lanes(const NightlyOptions& options, Night& night) {
  std::list<Lane> lanes;
  if (!options.plugin.empty()) {
    lanes.push_back(open_lane({.plugin = options.plugin}, options, night));
  } else if (!options.backends.empty()) {
    for (const std::string& name : std::set(options.backends.begin(), options.backends.end()))
      lanes.push_back(open_lane({.name = name}, options, night));
  } else {
    try {
      lanes.push_back(open_lane({.name = "cuda"}, options, night));
    } catch (const NoGpu& reason) {
      night.gaps.push_back({"Anything on a GPU", reason.what()});
    } catch (const CannotRun& reason) {
      night.gaps.push_back({"Anything on a GPU", reason.what(), true});
    }
    night.runs.front().scope.asked.insert("cuda");
    lanes.push_back(open_lane({.name = "emulator"}, options, night));
  }
  require_gpus(lanes, options, night);

  // Each GPU's worker keeps a core busy too.
  int64_t cores = options.jobs > 0 ? options.jobs : affordable_workers();
  for (const Lane& lane : lanes) cores -= lane.gpus();
  const int64_t host_lanes = std::ranges::count(lanes, 0, &Lane::gpus);
  for (Lane& lane : lanes) {
    if (lane.gpus() > 0) continue;
    lane.workers = std::vector(std::max<int64_t>(cores / host_lanes, 1), lane.backend());
  }
  return lanes;
}

void enter_lanes(Shift& shift) {
  for (Lane& lane : shift.lanes) {
    if (!shift.options.plugin.empty()) {
      const KnownPlugin plugin = shift.state.identify_plugin(shift.options.plugin, lane.name);
      lane.name = shift.night.plugins.emplace_back(plugin).name;
    }
    for (const Backend& worker : lane.workers) shift.night.devices[lane.name].insert(worker.device);
    enter_scope(lane, shift.options, shift.scope());
    shift.say(fmt::format("testing {} ({}) with {}", lane.name, lane.backend().device,
                          counted(std::ssize(lane.workers), "job")));
  }
}

}  // namespace kvassay::cli
