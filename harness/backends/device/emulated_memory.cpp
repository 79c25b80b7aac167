#include "harness/backends/device/emulated_memory.h"

#include <fmt/format.h>

#include "emulator/runtime/emulator.h"
#include "emulator/runtime/pending_work.h"
#include "harness/backends/device/captured_graph.h"
#include "optimized/runtime.h"

namespace kvassay::harness {
namespace {

void for_each_host_block(const Image& image, const auto& visit) {
  for (size_t index = 0; index < image.layout().blocks().size(); ++index) {
    const Layout::Block& block = image.layout().blocks()[index];
    if (block.on_host && block.bytes > 0) visit(image.binding().base(index), block.bytes);
  }
}

std::vector<std::span<const std::byte>> long_outputs_of(const Image& image) {
  std::vector<std::span<const std::byte>> outputs;
  const bool is_giant = image.layout().call().conditions.sampled;
  if (!is_giant && !image.layout().has_long_batch()) return outputs;
  for (const auto& [name, placement] : image.layout().placements()) {
    if (!placement.traits.is_output) continue;
    const Tensor whole = image.binding().tensor_for_kernel(placement);
    if (is_giant ? whole.element_count() <= kInt32Max : !placement.far_dim) continue;
    outputs.emplace_back(whole.as<std::byte>(), whole.element_count() * element_bytes(whole.dtype));
  }
  return outputs;
}

}  // namespace

Binding EmulatedMemory::upload(const Image& image, void* /*stream*/) {
  const Conditions& conditions = image.layout().call().conditions;
  // So many that a block's share of a giant call is small.
  constexpr int kSampledMultiprocessors = 1 << 26;
  const bool samples = conditions.sampled || image.layout().has_long_batch();
  emulator::configure(
      {conditions.schedule_seed,
       samples ? kSampledMultiprocessors : static_cast<int>(conditions.multiprocessors), samples,
       long_outputs_of(image)});
  guard(image);
  for_each_host_block(image, [](void* base, int64_t bytes) {
    check_cuda(cudaHostRegister(base, bytes, 0), "cudaHostRegister");
  });
  emulator::take_races();
  return binding_for_kernels(image);
}

void EmulatedMemory::download(const Image& image, void* stream) {
  const cudaError_t error = cudaStreamSynchronize(static_cast<cudaStream_t>(stream));
  for_each_host_block(image, [](void* base, int64_t) { cudaHostUnregister(base); });
  stop_guarding(image);
  check_cuda(error, "cudaStreamSynchronize");
}

void EmulatedMemory::wait_for_all_streams() { cudaDeviceSynchronize(); }

void EmulatedMemory::restore(const Image& image, const Image& original) {
  download(image, nullptr);
  image.copy_from(original);
  upload(image, nullptr);
}

void* EmulatedMemory::side_stream() {
  if (side_stream_ == nullptr)
    check_cuda(cudaStreamCreateWithFlags(&side_stream_, cudaStreamNonBlocking), "cudaStreamCreate");
  return side_stream_;
}

bool EmulatedMemory::has_work_outside(void* stream) {
  cudaStreamSynchronize(static_cast<cudaStream_t>(stream));
  return emulator::has_pending_work();
}

std::function<void()> EmulatedMemory::capture(const std::function<void()>& launch) {
  const auto stream = static_cast<cudaStream_t>(side_stream());
  try {
    return [stream, graph = std::make_shared<CapturedGraph>(stream, launch)] {
      graph->replay(stream);
    };
  } catch (const CudaError&) {
    cudaGetLastError();
    return {};
  }
}

std::string EmulatedMemory::take_remark() {
  const std::string why = emulator::take_unfetched_error();
  return why.empty()
             ? ""
             : fmt::format(
                   "CUDA refused a launch or another call, and the kernel's host code went on: {}.",
                   why);
}

Races EmulatedMemory::take_races() {
  const auto found = std::make_shared<std::vector<emulator::Race>>(emulator::take_races());
  Races races{.describe = [found](size_t index) { return found->at(index).describe(); }};
  for (const emulator::Race& race : *found) races.addresses.push_back(race.address);
  return races;
}

std::string describe_address(const Image& image, uintptr_t address) {
  for (size_t block = 0; block < image.layout().blocks().size(); ++block) {
    const auto byte =
        static_cast<int64_t>(address - reinterpret_cast<uintptr_t>(image.binding().base(block)));
    if (byte < 0 || byte >= image.layout().blocks()[block].bytes) continue;
    const Layout::Neighbour neighbour = image.layout().neighbour(block, byte);
    return fmt::format("{}, at byte {}", neighbour.side, neighbour.distance);
  }
  return "";
}

}  // namespace kvassay::harness
