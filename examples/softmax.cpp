// A whole op in C++: its declaration, a reference on Eigen, and a kernel.
//
//   kvassay build examples/softmax.cpp -o softmax.so -- -isystem /usr/include/eigen3
#include <kvassay/c_api.h>

#include <Eigen/Core>
#include <algorithm>
#include <cmath>

namespace {

constexpr const char* kSoftmax = R"({
  "name": "softmax",
  "args": [
    {"name": "logits", "is": "In", "shape": "tokens vocabulary", "dtypes": ["float32"]},
    {"name": "temperature", "is": "Float", "values": [0.5, 2]},
    {"name": "out", "is": "Out", "shape": "tokens vocabulary", "like": "logits"}
  ]
})";

using Rows = Eigen::Array<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

Eigen::Map<Rows> rows_of(const KvassayCall* call, const char* name) {
  const DLTensor* tensor = kvassay_tensor(call, name);
  return {static_cast<double*>(tensor->data), tensor->shape[0], tensor->shape[1]};
}

KvassayStatus reference(const char* /*op*/, KvassayCall* call) {
  const Rows scaled = rows_of(call, "logits") / kvassay_real(call, "temperature");
  const Rows weights = (scaled.colwise() - scaled.rowwise().maxCoeff()).exp();
  rows_of(call, "out") = weights.colwise() / weights.rowwise().sum();
  return KVASSAY_OK;
}

// It finds the largest logit and the sum in one pass.
KvassayStatus online_softmax(const char* /*op*/, KvassayCall* call) {
  const DLTensor* logits = kvassay_tensor(call, "logits");
  const auto scale = static_cast<float>(1 / kvassay_real(call, "temperature"));
  const DLTensor* out = kvassay_tensor(call, "out");
  const int64_t width = logits->shape[1];
  for (int64_t token = 0; token < logits->shape[0]; ++token) {
    const auto at = [token](const DLTensor* tensor, int64_t i) -> float& {
      return static_cast<float*>(tensor->data)[token * tensor->strides[0] + i * tensor->strides[1]];
    };
    float largest = -INFINITY;
    float sum = 0;
    for (int64_t i = 0; i < width; ++i) {
      const float next = std::max(largest, at(logits, i) * scale);
      sum = sum * std::exp(largest - next) + std::exp(at(logits, i) * scale - next);
      largest = next;
    }
    for (int64_t i = 0; i < width; ++i)
      at(out, i) = std::exp(at(logits, i) * scale - largest) / sum;
  }
  return KVASSAY_OK;
}

}  // namespace

KVASSAY_OPS({kSoftmax, reference, nullptr})
KVASSAY_PLUGIN(kDLCPU, {"softmax", online_softmax, nullptr, nullptr})
