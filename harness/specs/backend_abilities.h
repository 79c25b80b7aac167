// States what each backend can do. Other code asks this table, and never compares a backend's name.
#pragma once

#include <array>
#include <string_view>
#include <vector>

namespace kvassay::harness {

struct BackendAbilities {
  std::string_view name;
  bool has_worker = false;         // There is a kvassay-worker-NAME, and --backend can choose it.
  bool is_reference = false;       // It runs no kernel, only the CPU reference.
  bool has_own_kernels = false;    // It runs kvassay's own kernels.
  bool has_test_programs = false;  // The properties and the simulator are built for it.
  bool has_hopper_kernels = false;
  bool is_gpu = false;        // Kernels run on a real GPU, which processes have to share in turns.
  bool is_emulated = false;   // GPU kernels run on the CPU, which takes more time and memory.
  bool is_sanitized = false;  // Clang compiles its kernels with ASan and UBSan.
  bool measures_coverage = false;  // It reports which lines of the kernels a call has reached.
  bool samples_calls = false;      // It accepts a call that is too large to run whole.
  bool builds_plugins = false;     // `kvassay build` can compile a plug-in for it.
  bool is_timed = false;           // `kvassay bench` can time it.
  bool interprets_ptx = false;     // It is the PTX machine.
  // Any call may need a kernel that is not compiled yet, and so be slow.
  bool compiles_late = false;
  bool has_one_memory = false;  // A kernel cannot tell a host tensor from a device tensor.
};

// A plug-in has no row of its own. It has the abilities of the row for the place where it runs.
inline constexpr std::array kBackendAbilities{
    BackendAbilities{.name = "reference",
                     .has_worker = true,
                     .is_reference = true,
                     .samples_calls = true,
                     .is_timed = true},
    BackendAbilities{.name = "emulator",
                     .has_worker = true,
                     .has_own_kernels = true,
                     .has_test_programs = true,
                     .is_emulated = true,
                     .is_sanitized = true,
                     .measures_coverage = true,
                     .samples_calls = true,
                     .builds_plugins = true},
    BackendAbilities{.name = "cuda",
                     .has_worker = true,
                     .has_own_kernels = true,
                     .has_test_programs = true,
                     .has_hopper_kernels = true,
                     .is_gpu = true,
                     .builds_plugins = true,
                     .is_timed = true,
                     .compiles_late = true},
    BackendAbilities{.name = "ptx",
                     .has_worker = true,
                     .has_own_kernels = true,
                     .has_hopper_kernels = true,
                     .is_emulated = true,
                     .samples_calls = true,
                     .builds_plugins = true,
                     .interprets_ptx = true},
    // Where a Python plug-in's Triton kernels run without a GPU. Its other work is on the CPU.
    BackendAbilities{.name = "ptx beside PyTorch",
                     .is_emulated = true,
                     .interprets_ptx = true,
                     .compiles_late = true,
                     .has_one_memory = true},
    // Where a plug-in runs if it works on ordinary CPU memory.
    BackendAbilities{.name = "host", .has_one_memory = true},
    // Where a CPU plug-in runs if it was built for the emulator, so that the sanitizers check it.
    BackendAbilities{.name = "sanitized host",
                     .is_emulated = true,
                     .is_sanitized = true,
                     .measures_coverage = true,
                     .has_one_memory = true}};

// The backends that commands choose when the user has named none.
inline constexpr const char* kGpuBackend = "cuda";
inline constexpr const char* kBackendWithoutGpu = "emulator";
inline constexpr const char* kPtxBackend = "ptx";
inline constexpr const char* kPtxUnderPython = "ptx beside PyTorch";
inline constexpr const char* kReferenceBackend = "reference";

// A name that is not in the table, such as a plug-in's, has no ability.
constexpr BackendAbilities abilities_of(std::string_view name) {
  for (const BackendAbilities& backend : kBackendAbilities) {
    if (backend.name == name) return backend;
  }
  return {};
}

// The names of the backends that have this ability, in the order of the table.
inline std::vector<std::string_view> backends_with(bool BackendAbilities::* ability) {
  std::vector<std::string_view> names;
  for (const BackendAbilities& backend : kBackendAbilities) {
    if (backend.*ability) names.push_back(backend.name);
  }
  return names;
}

}  // namespace kvassay::harness
