// silu_and_mul, as a declared op. A block takes one token, in vectors of 16 bytes where it can.
#include <cuda_bf16.h>

#include <cmath>

#include "planting.cuh"

namespace {

constexpr const char* kSiluAndMul = R"({
  "name": "silu_and_mul",
  "args": [
    {"name": "x", "is": "In", "shape": "tokens 2*width", "dtypes": ["bfloat16", "float32"]},
    {"name": "out", "is": "Out", "shape": "tokens width", "like": "x"}
  ]
})";

KvassayStatus reference(const char* /*op*/, KvassayCall* call) {
  const View<const double> x(call, "x");
  const View<double> out(call, "out");
  const int64_t width = out.shape[1];
  for (int64_t token = 0; token < out.shape[0]; ++token) {
    const double* gate = x.data + token * 2 * width;
    for (int64_t i = 0; i < width; ++i) {
      out.data[token * width + i] = gate[i] / (1 + std::exp(-gate[i])) * gate[width + i];
    }
  }
  return KVASSAY_OK;
}

template <class T>
constexpr int kPerVector = 16 / sizeof(T);

template <class T>
__global__ void activate_token(View<const T> x, View<T> out, bool stores_vectors,
                               bool wraps_offset) {
  const int64_t width = out.shape[1];
  const int64_t offset = blockIdx.x * x.strides[0];
  const T* row = x.data + (wraps_offset ? static_cast<uint32_t>(offset) : offset);
  for (int64_t first = threadIdx.x * kPerVector<T>; first < width;
       first += blockDim.x * kPerVector<T>) {
    T results[kPerVector<T>];
    const int64_t count = min(width - first, int64_t{kPerVector<T>});
    for (int64_t i = 0; i < count; ++i) {
      const float gate = row[(first + i) * x.strides[1]];
      const float up = row[(width + first + i) * x.strides[1]];
      results[i] = gate / (1 + expf(-gate)) * up;
    }
    if (stores_vectors) {
      int4 vector;
      memcpy(&vector, results, sizeof(vector));
      *reinterpret_cast<int4*>(&out(blockIdx.x, first)) = vector;
    } else {
      for (int64_t i = 0; i < count; ++i) out(blockIdx.x, first + i) = results[i];
    }
  }
}

template <class T>
KvassayStatus launch(KvassayCall* call) {
  const View<const T> x(call, "x");
  const View<T> out(call, "out");
  if (out.shape[0] == 0) return KVASSAY_OK;

  const void* checked = out.data;
  if (planted("cuda_silu_checks_only_input_address")) checked = x.data;
  const bool stores_vectors = is_vector_aligned(checked) && out.strides[1] == 1 &&
                              out.shape[1] % kPerVector<T> == 0 &&
                              out.strides[0] % kPerVector<T> == 0;
  static cudaStream_t first_stream = stream_of(call);
  cudaStream_t stream = planted("cuda_silu_stream_of_first_call") ? first_stream : stream_of(call);
  const unsigned threads = at_most((out.shape[1] - 1) / kPerVector<T> + 1, 256);
  activate_token<T><<<out.shape[0], threads, 0, stream>>>(x, out, stores_vectors,
                                                          planted("cuda_silu_row_offset_uint32"));
  return status_of_launch(call);
}

KvassayStatus silu_and_mul(const char* /*op*/, KvassayCall* call) {
  const bool is_float32 = kvassay_tensor(call, "x")->dtype.bits == 32;
  return is_float32 ? launch<float>(call) : launch<__nv_bfloat16>(call);
}

}  // namespace

KVASSAY_OPS({kSiluAndMul, reference, nullptr})
KVASSAY_PLUGIN(kDLCUDA, {"silu_and_mul", silu_and_mul, nullptr, nullptr})
