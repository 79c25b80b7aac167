// Small kernels that each measure one limit of a GPU, such as its launch time or its bandwidth.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include "core/tensor.h"

namespace kvassay::bench {

void launch_nothing(cudaStream_t stream);
// Applies `rounds` dependent rounds of the hash to the word at `state`.
void launch_mixes(uint64_t* state, int rounds, cudaStream_t stream);
// Fills it with random-looking bits.
void launch_fill(void* memory, int64_t bytes, cudaStream_t stream);
void launch_read(void* memory, int64_t bytes, cudaStream_t stream);
// Fills a contiguous float tensor with normally distributed values.
void launch_normal(const Tensor& tensor, uint64_t seed, cudaStream_t stream);

}  // namespace kvassay::bench
