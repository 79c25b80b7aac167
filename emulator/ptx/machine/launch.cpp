#include "emulator/ptx/machine/launch.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <fstream>
#include <list>
#include <set>
#include <utility>

#include "emulator/ptx/language/not_supported.h"
#include "emulator/ptx/machine/block.h"
#include "emulator/ptx/machine/reached_lines.h"
#include "emulator/runtime/front_end.h"
#include "emulator/runtime/races.h"
#include "emulator/runtime/state.h"

namespace kvassay::emulator::ptx {
namespace {

// No GPU holds more blocks at once.
constexpr size_t kMostWaitingBlocks = 132 * 32;
constexpr size_t kGridBarrierBytes = 8;

std::deque<Kernel> kept_kernels;
std::string obstacle;
std::set<std::string> remarks;
uint64_t launches = 0;
LaunchObserver launch_observer;

// The runtime runs one grid at a time.
RunningGrid running_grid;
std::chrono::steady_clock::time_point launch_began;
std::list<Block> idle_blocks;  // They keep their memory for the next block.
std::list<Block> waiting_blocks;
const Block* current_block = nullptr;
void* grid_barrier = nullptr;

std::string describe_thread() {
  if (current_block == nullptr || races::watched_thread < 0) return "";
  const ThreadPlace place = current_block->place_of(races::watched_thread);
  return fmt::format("block ({}, {}, {}), thread ({}, {}, {})", place.block.x, place.block.y,
                     place.block.z, place.thread.x, place.thread.y, place.thread.z);
}

std::string line_of_code(uint32_t code) {
  const Kernel& kernel = *--std::ranges::upper_bound(kept_kernels, code, {}, &Kernel::first_code);
  return kernel.source_line(code - kernel.first_code);
}

constexpr FrontEnd kPtxFrontEnd{describe_thread, line_of_code};

void resume_waiting_blocks(bool insists) {
  for (auto block = waiting_blocks.begin(); block != waiting_blocks.end();) {
    current_block = &*block;
    const auto resumed = block++;
    if (resumed->run(insists)) idle_blocks.splice(idle_blocks.begin(), waiting_blocks, resumed);
  }
}

bool start_block(uint3 index) {
  if (idle_blocks.empty()) idle_blocks.emplace_back();
  Block& block = idle_blocks.front();
  current_block = &block;
  block.start(running_grid, index);
  const bool has_finished = block.run();
  if (!has_finished) waiting_blocks.splice(waiting_blocks.end(), idle_blocks, idle_blocks.begin());
  if (waiting_blocks.size() > kMostWaitingBlocks) block.report_deadlock();
  resume_waiting_blocks(/*insists=*/false);
  return has_finished;
}

// If a round of all waiting blocks leaves every register and all memory as it was, so will the
// next. A loop that counts its turns or backs off, as libcu++'s do, never repeats itself like that.
// It is taken to wait for ever once nothing has been stored, or plainly read, for very long.
void finish_waiting_blocks() {
  constexpr uint64_t kLeastQuietRounds = 1 << 8;
  constexpr uint64_t kMostQuietInstructions = 1 << 22;
  uint64_t quiet_rounds = 0;
  uint64_t quiet_since = running_grid.instructions;
  uint64_t progress = 0;
  for (size_t last = 0; !waiting_blocks.empty(); resume_waiting_blocks(/*insists=*/true)) {
    const uint64_t accesses = running_grid.stores + running_grid.ordinary_reads;
    if (std::exchange(progress, accesses) != accesses) {
      quiet_rounds = 0;
      quiet_since = running_grid.instructions;
    }
    bool is_stuck = false;
    if (++quiet_rounds < kLeastQuietRounds) {
      size_t state = running_grid.stores;
      for (const Block& block : waiting_blocks) state = state * 31 + block.fingerprint();
      is_stuck = std::exchange(last, state) == state;
    } else {
      is_stuck = running_grid.instructions - quiet_since > kMostQuietInstructions;
    }
    if (!is_stuck) continue;
    if (config().samples_blocks)
      throw NotSupported(
          "a block waits for one that is not among those sampled of so large a grid");
    current_block = &waiting_blocks.front();
    current_block->report_deadlock();
  }
}

// Exceptions must not pass through the host code that waits for the kernel.
void unless_given_up(const auto& run) {
  try {
    if (obstacle.empty()) run();
  } catch (const NotSupported& reason) {
    obstacle = reason.what();
    waiting_blocks.clear();
  }
  current_block = nullptr;
  races::switch_to_thread(-1);
}

// A launch that the machine has given up may have left blocks counted in it.
uint64_t cleared_grid_barrier() {
  return reinterpret_cast<uintptr_t>(std::memset(grid_barrier, 0, kGridBarrierBytes));
}

// It tells a user which of a library's kernels the calls have reached, and what each has cost.
void log_launch() {
  static const char* const path = std::getenv("KVASSAY_PTX_LAUNCH_LOG");
  if (path == nullptr) return;
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - launch_began;
  std::ofstream(path, std::ios::app) << fmt::format("{} {} {:.6f}\n", running_grid.kernel->name,
                                                    running_grid.instructions, took.count());
}

cudaError_t check_block_size(const Kernel& kernel, dim3 size) {
  const Function& function = *kernel.function;
  if (function.attributes.contains("maxntid") &&
      uint64_t{size.x} * size.y * size.z > kernel.most_threads())
    return fail(cudaErrorInvalidValue,
                "a block has more threads than the kernel's launch bounds allow");
  const auto required = function.attributes.find("reqntid");
  if (required != function.attributes.end() &&
      required->second != std::array<uint64_t, 3>{size.x, size.y, size.z})
    return fail(cudaErrorInvalidValue, "a block does not have the size that the kernel requires");
  return cudaSuccess;
}

// Blocks that never ask about their cluster cannot tell that they are in one, and so run as others.
cudaError_t check_clusters(const Kernel& kernel, dim3 grid, dim3 requested) {
  const auto required = kernel.function->attributes.find("reqnctapercluster");
  const auto [x, y, z] = required != kernel.function->attributes.end()
                             ? required->second
                             : std::array<uint64_t, 3>{requested.x, requested.y, requested.z};
  if (x * y * z == 0 || grid.x % x != 0 || grid.y % y != 0 || grid.z % z != 0)
    return fail(cudaErrorInvalidClusterSize, "a grid must be made of whole clusters");
  if (x * y * z > 1 && kernel.uses_cluster) give_up("blocks of a cluster that work together");
  return cudaSuccess;
}

cudaError_t enqueue_launch(const Kernel& kernel, const cudaLaunchConfig_t& config,
                           std::vector<std::byte> parameters, LaunchKind kind) {
  if (const cudaError_t error = check_block_size(kernel, config.blockDim)) return error;
  if (const cudaError_t error = check_clusters(kernel, config.gridDim, kind.cluster)) return error;
  if (kind.is_cooperative && grid_barrier == nullptr) {
    // Unlike cudaMalloc, this is allowed while a graph is being captured.
    if (const cudaError_t error = cudaMallocAsync(&grid_barrier, kGridBarrierBytes, nullptr))
      return error;
  }
  const auto begin = [&kernel, config, kind, parameters = std::move(parameters)] {
    launch_observer.before();
    launch_began = std::chrono::steady_clock::now();
    running_grid.instructions = 0;
    running_grid.kernel = &kernel;
    running_grid.config = config;
    running_grid.parameters = parameters;
    running_grid.grid_barrier = kind.is_cooperative ? cleared_grid_barrier() : 0;
    running_grid.junk = junk_byte();
    running_grid.latest_bounds.assign(kernel.code.size(), {});
    running_grid.unfenced_stores.clear();
    forget_found_tensors();
    ++running_grid.number;
    // Triton has spare warps repeat loads whose values they never use. Where a value is used, some
    // schedule gives a wrong result.
    if (kernel.is_from_triton) races::excuse_reads_within_blocks();
  };
  const auto run_block = [](uint3 index) {
    bool has_finished = true;
    unless_given_up([&] { has_finished = start_block(index); });
    return has_finished;
  };
  const auto end = [] {
    unless_given_up(finish_waiting_blocks);
    if (idle_blocks.size() > 1) idle_blocks.resize(1);
    log_launch();
    note_reached_lines(*running_grid.kernel);
    launch_observer.after(running_grid.kernel);
  };
  return enqueue_grid(config, {&kPtxFrontEnd, &kernel, kernel.parameter_bytes, begin, run_block,
                               end, kind.is_dependent});
}

}  // namespace

const Kernel& keep_kernel(Kernel kernel) {
  if (!kept_kernels.empty())
    kernel.first_code =
        kept_kernels.back().first_code + static_cast<uint32_t>(kept_kernels.back().code.size());
  return kept_kernels.emplace_back(std::move(kernel));
}

cudaError_t launch(const Kernel& kernel, const cudaLaunchConfig_t& config,
                   std::vector<std::byte> parameters, LaunchKind kind) {
  ++launches;
  const cudaError_t error = enqueue_launch(kernel, config, std::move(parameters), kind);
  if (error != cudaSuccess) launch_observer.refused(kernel, cudaGetErrorString(error));
  return error;
}

uint64_t count_launches() { return launches; }
void note_empty_launch() { ++launches; }
void observe_launches(LaunchObserver observer) { launch_observer = observer; }

std::byte junk_byte() {
  // The first is NaN in every float type. A maximum would hide that, and the second is huge.
  return config().schedule_seed % 2 == 0 ? std::byte{0xFF} : std::byte{0x7B};
}

void give_up(const std::string& reason) {
  ++launches;
  launch_observer.before();
  if (obstacle.empty()) obstacle = reason;
  launch_observer.after(nullptr);
}

const std::string& reason_for_giving_up() { return obstacle; }
std::string take_reason_for_giving_up() { return std::exchange(obstacle, ""); }
void add_remark(const std::string& sentence) { remarks.insert(sentence); }

std::string take_remark() {
  if (!running_grid.remark.empty()) add_remark(std::exchange(running_grid.remark, ""));
  if (const std::optional<Race> race = races::take_excused_race())
    add_remark(fmt::format("The kernel made {}.", race->describe()));
  return fmt::format("{}", fmt::join(std::exchange(remarks, {}), "\n"));
}

}  // namespace kvassay::emulator::ptx
