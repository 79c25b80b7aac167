// The runtime's functions that are about a library's kernels and variables.
#include <cuda_runtime_api.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstring>
#include <deque>
#include <map>
#include <vector>

#include "emulator/ptx/host/fat_binary.h"
#include "emulator/ptx/host/stand_in.h"
#include "emulator/ptx/language/not_supported.h"
#include "emulator/ptx/machine/launch.h"
#include "emulator/ptx/module.h"
#include "emulator/runtime/front_end.h"
#include "emulator/runtime/state.h"

namespace kvassay::emulator::ptx {
namespace {

struct SourceFile {
  // Most files of a large library are never used, so each is read when it first is.
  Module& loaded() {
    if (module != nullptr) return *module;
    if (has_managed_variables) throw NotSupported("a __managed__ variable");
    const std::vector<std::string> missing = functions_without_stand_in(fat_binary);
    if (!missing.empty()) throw NotSupported(fmt::format("{}", fmt::join(missing, ", ")));
    module = &Module::load(ptx_in_fat_binary(fat_binary), /*is_from_triton=*/false);
    return *module;
  }

  const void* fat_binary;
  Module* module = nullptr;
  bool has_managed_variables = false;
};

struct DeviceName {
  SourceFile* file;
  const char* name;
};

// A library may register its kernels before this file's variables have been made.
std::deque<SourceFile>& source_files() {
  static std::deque<SourceFile> files;
  return files;
}

// By the address that stands for each on the host.
std::map<const void*, DeviceName>& device_names() {
  static std::map<const void*, DeviceName> names;
  return names;
}

std::vector<cudaLaunchConfig_t> pushed_launches;

SourceFile* register_file(const void* fat_binary) {
  if (needs_hopper(fat_binary)) become_hopper();
  return &source_files().emplace_back(fat_binary);
}

void register_name(SourceFile* file, const void* on_host, const char* /*on_device*/,
                   const char* name) {
  device_names()[on_host] = {file, name};
}

void register_managed_variable(SourceFile* file) { file->has_managed_variables = true; }

bool accept_file(SourceFile* /*file*/) { return true; }

// What the machine cannot do is no error of the caller's, who is told that all went well.
cudaError_t with_device_name(const void* on_host, const auto& use) {
  const auto found = device_names().find(on_host);
  if (found == device_names().end())
    return fail(cudaErrorInvalidValue, "it is no kernel or variable of the device");
  try {
    return use(found->second.file->loaded(), found->second.name);
  } catch (const NotSupported& reason) {
    give_up(reason.what());
    return cudaSuccess;
  }
}

unsigned push_launch(dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t stream) {
  pushed_launches.push_back({grid, block, shared_bytes, stream});
  return 0;
}

cudaError_t pop_launch(dim3* grid, dim3* block, size_t* shared_bytes, cudaStream_t* stream) {
  if (pushed_launches.empty())
    return fail(cudaErrorInvalidConfiguration, "a kernel was called without <<<>>>");
  const cudaLaunchConfig_t config = pushed_launches.back();
  pushed_launches.pop_back();
  std::tie(*grid, *block, *shared_bytes, *stream) =
      std::tie(config.gridDim, config.blockDim, config.dynamicSmemBytes, config.stream);
  return cudaSuccess;
}

cudaError_t get_kernel(const void** handle, const void* on_host) {
  *handle = on_host;
  return cudaSuccess;
}

cudaError_t launch_as_configured(const void* on_host, const cudaLaunchConfig_t& config,
                                 void** arguments, LaunchKind kind) {
  return with_device_name(on_host, [&](Module& module, const char* name) {
    const Kernel& kernel = module.kernel(name);
    std::vector<std::byte> parameters(kernel.parameter_bytes);
    for (const Extent& each : kernel.parameters)
      std::memcpy(parameters.data() + each.offset, *arguments++, each.bytes);
    return launch(kernel, config, std::move(parameters), kind);
  });
}

cudaError_t launch_kernel(const void* on_host, dim3 grid, dim3 block, void** arguments,
                          size_t shared_bytes, cudaStream_t stream) {
  return launch_as_configured(on_host, {grid, block, shared_bytes, stream}, arguments, {});
}

cudaError_t launch_cooperatively(const void* on_host, dim3 grid, dim3 block, void** arguments,
                                 size_t shared_bytes, cudaStream_t stream) {
  return launch_as_configured(on_host, {grid, block, shared_bytes, stream}, arguments,
                              {.is_cooperative = true});
}

struct LaunchAttribute {
  int id;
  alignas(8) std::array<unsigned, 16> value;
};

struct ExtendedLaunch {
  cudaLaunchConfig_t config;
  const LaunchAttribute* attributes;
  unsigned attribute_count;
};

cudaError_t launch_with_attributes(const ExtendedLaunch* launch, const void* on_host,
                                   void** arguments) {
  constexpr int kCooperative = 2;
  constexpr int kClusterDimension = 4;
  constexpr int kProgrammaticSerialization = 6;
  LaunchKind kind;
  for (const LaunchAttribute& attribute : std::span(launch->attributes, launch->attribute_count)) {
    if (attribute.value[0] == 0) continue;
    if (attribute.id == kClusterDimension)
      kind.cluster = {attribute.value[0], attribute.value[1], attribute.value[2]};
    kind.is_dependent |= attribute.id == kProgrammaticSerialization && is_hopper();
    kind.is_cooperative |= attribute.id == kCooperative;
  }
  return launch_as_configured(on_host, launch->config, arguments, kind);
}

// The other attributes change only how long a kernel takes.
cudaError_t set_kernel_attribute(const void* on_host, int attribute, int value) {
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaSuccess;
  return with_device_name(on_host, [&](Module& module, const char* name) {
    return set_dynamic_shared_limit(&module.kernel(name), value);
  });
}

// The start of a cudaFuncAttributes, which is the same in CUDA 12 and 13.
struct KernelAttributes {
  size_t shared_bytes;
  size_t constant_bytes;
  size_t local_bytes;
  int most_threads;
  int registers;
  int ptx_architecture;
  int binary_architecture;
};

cudaError_t get_kernel_attributes(KernelAttributes* attributes, const void* on_host) {
  return with_device_name(on_host, [&](Module& module, const char* name) {
    constexpr int kRegisters = 32;
    const Kernel& kernel = module.kernel(name);
    const int architecture = kernel.syntax->architecture;
    *attributes = {0,
                   0,
                   kernel.local_bytes,
                   static_cast<int>(kernel.most_threads()),
                   kRegisters,
                   architecture,
                   architecture};
    for (const Extent& variable : kernel.shared_variables)
      attributes->shared_bytes += variable.bytes;
    return cudaSuccess;
  });
}

cudaError_t count_blocks(int* blocks, const void* /*on_host*/, int threads, size_t shared_bytes) {
  *blocks = count_resident_blocks(threads, shared_bytes);
  return cudaSuccess;
}

cudaError_t with_variable(const void* on_host, size_t offset, size_t bytes, const auto& use) {
  return with_device_name(on_host, [&](const Module& module, const char* name) {
    const std::span<std::byte> memory = module.variable(name);
    if (offset > memory.size() || bytes > memory.size() - offset)
      return fail(cudaErrorInvalidValue, "the copy goes past the end of the variable");
    return use(memory.data() + offset);
  });
}

cudaError_t get_variable_address(void** address, const void* on_host) {
  return with_variable(on_host, 0, 0, [&](std::byte* memory) {
    *address = memory;
    return cudaSuccess;
  });
}

cudaError_t begin_copy_to_variable(const void* on_host, const void* from, size_t bytes,
                                   size_t offset, cudaMemcpyKind kind, cudaStream_t stream) {
  return with_variable(on_host, offset, bytes, [&](std::byte* to) {
    return cudaMemcpyAsync(to, from, bytes, kind, stream);
  });
}

cudaError_t copy_to_variable(const void* on_host, const void* from, size_t bytes, size_t offset,
                             cudaMemcpyKind kind) {
  return with_variable(on_host, offset, bytes,
                       [&](std::byte* to) { return cudaMemcpy(to, from, bytes, kind); });
}

cudaError_t copy_from_variable(void* to, const void* on_host, size_t bytes, size_t offset,
                               cudaMemcpyKind kind) {
  return with_variable(on_host, offset, bytes,
                       [&](std::byte* from) { return cudaMemcpy(to, from, bytes, kind); });
}

}  // namespace

bool has_registered_kernels() { return !device_names().empty(); }

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
KVASSAY_STAND_IN(__cudaRegisterFatBinary, register_file);
KVASSAY_STAND_IN(__cudaRegisterFatBinaryEnd, accept_file);
KVASSAY_STAND_IN(__cudaUnregisterFatBinary, accept_file);
KVASSAY_STAND_IN(__cudaInitModule, accept_file);
KVASSAY_STAND_IN(__cudaRegisterFunction, register_name);
KVASSAY_STAND_IN(__cudaRegisterVar, register_name);
KVASSAY_STAND_IN(__cudaRegisterManagedVar, register_managed_variable);
KVASSAY_STAND_IN(__cudaRegisterHostVar, accept_file);
KVASSAY_STAND_IN(__cudaPushCallConfiguration, push_launch);
KVASSAY_STAND_IN(__cudaPopCallConfiguration, pop_launch);
KVASSAY_STAND_IN(__cudaGetKernel, get_kernel);
KVASSAY_STAND_IN(__cudaLaunchKernel, launch_kernel);
KVASSAY_STAND_IN(cudaLaunchKernel, launch_kernel);
KVASSAY_STAND_IN(cudaLaunchCooperativeKernel, launch_cooperatively);
KVASSAY_STAND_IN(cudaLaunchKernelExC, launch_with_attributes);
KVASSAY_STAND_IN(cudaFuncGetAttributes, get_kernel_attributes);
KVASSAY_STAND_IN(cudaFuncSetAttribute, set_kernel_attribute);
KVASSAY_STAND_IN(cudaOccupancyMaxActiveBlocksPerMultiprocessor, count_blocks);
KVASSAY_STAND_IN(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, count_blocks);
KVASSAY_STAND_IN(cudaGetSymbolAddress, get_variable_address);
KVASSAY_STAND_IN(cudaMemcpyToSymbolAsync, begin_copy_to_variable);
KVASSAY_STAND_IN(cudaMemcpyToSymbol, copy_to_variable);
KVASSAY_STAND_IN(cudaMemcpyFromSymbol, copy_from_variable);
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

}  // namespace kvassay::emulator::ptx
