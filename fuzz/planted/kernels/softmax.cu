// Softmax over rows, as a declared op. A block takes one row.
#include <algorithm>
#include <cmath>

#include "planting.cuh"

namespace {

constexpr unsigned kMostThreads = 256;
constexpr const char* kSoftmax = R"({
  "name": "softmax",
  "args": [
    {"name": "logits", "is": "In", "shape": "tokens vocabulary", "dtypes": ["float32"]},
    {"name": "out", "is": "Out", "shape": "tokens vocabulary", "like": "logits"}
  ]
})";

KvassayStatus reference(const char* /*op*/, KvassayCall* call) {
  const View<const double> logits(call, "logits");
  const View<double> out(call, "out");
  const int64_t width = logits.shape[1];
  for (int64_t token = 0; token < logits.shape[0]; ++token) {
    const double* row = logits.data + token * width;
    double* result = out.data + token * width;
    const double top = *std::max_element(row, row + width);
    double total = 0;
    for (int64_t i = 0; i < width; ++i) total += result[i] = std::exp(row[i] - top);
    for (int64_t i = 0; i < width; ++i) result[i] /= total;
  }
  return KVASSAY_OK;
}

struct Softmax {
  View<const float> logits;
  View<float> out;
  bool reuses_shared_early, trusts_lockstep, skips_maximum;
};

// The block's size must be a power of two.
template <bool kIsMaximum>
__device__ float reduce(const Softmax& p, float* partials, float value) {
  partials[threadIdx.x] = value;
  __syncthreads();
  for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
    if (threadIdx.x < half) {
      const float other = partials[threadIdx.x + half];
      partials[threadIdx.x] = value = kIsMaximum ? fmaxf(value, other) : value + other;
    }
    const bool stays_in_a_warp = half <= 32 && half > 1;
    if (!(p.trusts_lockstep && stays_in_a_warp)) __syncthreads();
  }
  return partials[0];
}

__global__ void softmax_row(Softmax p) {
  __shared__ float partials[kMostThreads];
  const int64_t token = blockIdx.x;
  const int64_t width = p.logits.shape[1];

  float top = -INFINITY;
  for (int64_t i = threadIdx.x; i < width; i += blockDim.x) top = fmaxf(top, p.logits(token, i));
  top = p.skips_maximum ? 0 : reduce<true>(p, partials, top);
  // Every thread must have read the maximum before the sum overwrites it.
  if (!p.reuses_shared_early) __syncthreads();

  float total = 0;
  for (int64_t i = threadIdx.x; i < width; i += blockDim.x) total += expf(p.logits(token, i) - top);
  total = reduce<false>(p, partials, total);
  for (int64_t i = threadIdx.x; i < width; i += blockDim.x) {
    p.out(token, i) = expf(p.logits(token, i) - top) / total;
  }
}

KvassayStatus softmax(const char* /*op*/, KvassayCall* call) {
  const Softmax p{{call, "logits"},
                  {call, "out"},
                  planted("cuda_softmax_shared_reused_early"),
                  planted("cuda_softmax_warp_lockstep"),
                  planted("cuda_softmax_no_maximum")};
  if (p.logits.shape[0] == 0) return KVASSAY_OK;
  unsigned threads = 1;
  while (threads < kMostThreads && threads * 8 < p.logits.shape[1]) threads *= 2;
  softmax_row<<<p.logits.shape[0], threads, 0, stream_of(call)>>>(p);
  return status_of_launch(call);
}

}  // namespace

KVASSAY_OPS({kSoftmax, reference, nullptr})
KVASSAY_PLUGIN(kDLCUDA, {"softmax", softmax, nullptr, nullptr})
