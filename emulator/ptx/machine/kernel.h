// A kernel that is ready to run: its calls are inlined, and its names have become numbers.
#pragma once

#include <vector_types.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "emulator/ptx/language/syntax.h"
#include "emulator/ptx/machine/registers.h"

namespace kvassay::emulator::ptx {

class Warp;

// What an instruction does in the lanes that execute it, of which there is at least one.
using Action = std::function<void(Warp&, Mask)>;

struct BarrierUse {
  enum class Reduction : uint8_t { kNone, kCount, kAll, kAny };

  // The last two are the machine's own, and have no `number`.
  enum class Among : uint8_t { kNamed, kWarpgroup, kCluster };

  Among among = Among::kNamed;
  Register number = {};
  std::optional<Register> threads = {};  // If it is unset, the whole block takes part.
  bool waits = true;
  bool is_aligned = true;  // All of a warp's threads must be at the same instruction.
  Reduction reduction = Reduction::kNone;
  Predicate vote = {};
  Register count = {};  // Where the result of a reduction goes.
  Predicate outcome = {};
};

struct Instruction {
  enum class Flow : uint8_t {
    kNext,
    kCollective,  // It waits until all of `members` that have not exited are there.
    kWarpSync,    // The same, but they may be at several such instructions.
    kBarrier,
    kBranch,
    kExit
  };

  Action action = {};
  Predicate guard = {};
  Flow flow = Flow::kNext;
  Register members = {};
  uint32_t target = 0;  // Of a branch. For a barrier, the index of its use.
  const Operation* operation = nullptr;
};

// Where a thread is in its launch.
struct ThreadPlace {
  uint3 thread;
  uint3 block;
  dim3 block_size;
  dim3 grid_size;
  int index;  // In its block.
  size_t dynamic_shared_bytes;
  uint64_t grid_barrier;
};

struct Extent {
  size_t offset;
  size_t bytes;
};

struct Kernel {
  // "kernel.cu:12", or a line of the PTX if it was compiled without line information.
  std::string source_line(uint32_t pc) const {
    const Operation& operation = *code[pc].operation;
    const std::string line = syntax->source_line(operation.location);
    return line.empty() ? "line " + std::to_string(operation.line) + " of the PTX" : line;
  }

  uint64_t most_threads() const {
    const auto bound = function->attributes.find("maxntid");
    return bound == function->attributes.end()
               ? kMaxBlockThreads
               : bound->second[0] * bound->second[1] * bound->second[2];
  }

  const Syntax* syntax = nullptr;
  const Function* function = nullptr;
  // Triton, and not its user, decides which thread does what. So fewer races count as faults.
  bool is_from_triton = false;
  bool reads_by_proxy = false;  // It has wgmma or a bulk store.
  // It asks for its place in a cluster, or reaches the cluster's other blocks. The machine can run
  // such a kernel only in clusters of one block.
  bool uses_cluster = false;
  size_t coverage_seed = 0;
  uint32_t first_code = 0;  // Race reports number the instructions of all kernels in one sequence.

  std::string_view name;
  std::vector<Instruction> code;
  mutable std::vector<uint8_t> has_run;  // By instruction: whether any lane has ever executed it.
  std::vector<BarrierUse> barrier_uses;

  uint32_t narrow_registers = 0;
  uint32_t wide_registers = 0;
  uint32_t predicates = 1;
  std::vector<std::pair<Register, uint64_t>> constants;
  std::vector<std::pair<Register, uint64_t (*)(const ThreadPlace&)>> special_registers;
  std::vector<Register> maybe_unwritten;  // A thread might read these before it writes them.

  std::vector<Extent> parameters;
  size_t parameter_bytes = 0;
  size_t local_bytes = 0;
  std::vector<Extent> shared_variables;
  size_t dynamic_shared_offset = 0;
};

}  // namespace kvassay::emulator::ptx
