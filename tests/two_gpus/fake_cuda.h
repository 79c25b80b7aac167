// A stand-in for CUDA's runtime and driver on a machine with two GPUs. It models only contexts, as
// "Interactions with the CUDA Driver API" in the runtime's reference describes them.
#pragma once

#include <array>
#include <vector>

struct CUctx_st {  // NOLINT(readability-identifier-naming): cuda.h declares this name.
  int device;
  bool exists = false;
  int allocations = 0;
};

namespace kvassay::testing {

std::array<CUctx_st, 2>& primary_contexts();
std::vector<CUctx_st*>& contexts_of_this_thread();  // A stack, whose last is current.

}  // namespace kvassay::testing
