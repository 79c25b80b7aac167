#include "harness/generation/views.h"

#include <algorithm>

namespace kvassay::harness {
namespace {

void for_each_tensor(const Op& op, Case& call, const auto& visit) {
  for (auto& [name, value] : call.args) {
    auto* tensor = std::get_if<TensorData>(&value);
    if (tensor == nullptr || tensor->rows) continue;
    visit(*tensor, std::max(op.traits_of(name).alignment, element_bytes(tensor->dtype)));
  }
}

void scramble_unused_strides(TensorData& tensor, Draw& draw) {
  const Tensor view = tensor.view(nullptr);
  for (int dim = 0; dim < view.rank; ++dim) {
    if (view.shape[dim] != 1 || !draw.one_in(3)) continue;
    if (!tensor.strides) tensor.strides.emplace(view.steps().begin(), view.steps().end());
    (*tensor.strides)[dim] = draw.pick({1, 3, 1000, int64_t{1} << 40});
  }
}

}  // namespace

void vary_views(const Op& op, Case& call, Draw& draw) {
  const int64_t style = draw.below(16);
  Draw bulk = draw.fork();
  if (style == 15) {
    int64_t end = 0;
    for_each_tensor(op, call, [&](TensorData& tensor, int64_t alignment) {
      tensor.storage = "shared";
      tensor.offset = (end + alignment - 1) / alignment * alignment / element_bytes(tensor.dtype);
      end = tensor.span().end;
    });
  } else if (style >= 11) {
    for_each_tensor(op, call, [&](TensorData& tensor, int64_t alignment) {
      tensor.offset = bulk.below(4) * alignment / element_bytes(tensor.dtype);
      scramble_unused_strides(tensor, bulk);
    });
  }
}

}  // namespace kvassay::harness
