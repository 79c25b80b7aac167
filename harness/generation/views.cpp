#include "harness/generation/views.h"

#include <algorithm>

#include "harness/generation/tensors.h"
#include "harness/specs/parameter.h"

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
  for (size_t dim = 0; dim < tensor.shape.size(); ++dim) {
    if (tensor.shape[dim] != 1 || !draw.one_in(3)) continue;
    explicit_strides(tensor)[dim] = draw.pick({1, 3, 1000, int64_t{1} << 40});
  }
}

void stretch_one(TensorData& tensor, int64_t address_space, Draw& draw) {
  // Stretching the last dimension puts each element on its own page, which only a small tensor can
  // afford.
  const int64_t dim = draw.below(std::ssize(tensor.shape) - (tensor.count() > 1024 ? 1 : 0));
  // With the larger reaches, even a part of an offset passes 32 bits, such as the part within a
  // tile.
  int64_t reach = int64_t{1} << draw.pick({31, 32, 35, 35});
  while (reach * element_bytes(tensor.dtype) > address_space) reach /= 2;
  if (tensor.shape[dim] < 2 || tensor.count() == 0 || reach < int64_t{1} << 31) return;

  tensor.strides.reset();
  explicit_strides(tensor)[dim] =
      (std::max(reach / (tensor.shape[dim] - 1), tensor.count()) / 8 + 1) * 8;
  shift_rows(tensor, 0);
}

}  // namespace

Integers& explicit_strides(TensorData& tensor) {
  const Tensor view = tensor.view(nullptr);
  return tensor.strides.emplace(view.steps().begin(), view.steps().end());
}

TensorData with_distinct_strides(TensorData tensor, Draw& draw) {
  const int64_t style = draw.below(12);
  Draw bulk = draw.fork();
  if (style < 9) return tensor;
  const int64_t rank = std::ssize(tensor.shape);
  Integers inner_first = bulk.permutation(rank);
  if (style < 11) std::ranges::sort(inner_first, std::greater());
  Integers& strides = tensor.strides.emplace(rank);
  int64_t stride = style == 9 ? 2 : 1;
  for (const int64_t dim : inner_first) {
    strides[dim] = stride;
    stride = stride * std::max<int64_t>(tensor.shape[dim], 1) + bulk.pick({0, 0, 1, 4, 8});
  }
  return tensor;
}

TensorData with_any_strides(TensorData tensor, Draw& draw) {
  tensor = with_distinct_strides(std::move(tensor), draw);
  const int64_t dim = draw.below(std::ssize(tensor.shape));
  if (draw.one_in(6) && tensor.strides) (*tensor.strides)[dim] = 0;
  return tensor;
}

void add_results(Case& call) {
  for (const auto& [name, wanted] : op_of(call).results(call)) {
    if (call.has(name)) continue;
    call.set(name, unwritten(wanted.dtype, wanted.shape));
    call.tensor(name).on_host = wanted.on_host;
  }
}

void add_strided_results(Case& call, Draw& draw) {
  add_results(call);
  for (const auto& [name, unused] : op_of(call).results(call)) {
    call.set(name, with_distinct_strides(std::move(call.tensor(name)), draw));
  }
}

void pack_heads(Case& call, std::initializer_list<std::string_view> tensors, Draw& draw) {
  if (draw.one_in(2)) add_strided_results(call, draw);
  for (const std::string_view name : tensors) {
    if (!call.has(name)) continue;
    TensorData& tensor = call.tensor(name);
    tensor.strides.reset();
    if (!draw.one_in(3)) continue;
    Integers& strides = explicit_strides(tensor);
    const int64_t inner = draw.one_in(3) ? 0 : 1;
    strides[inner] = tensor.shape[2] + draw.pick({0, 8, 64});
    strides[1 - inner] =
        strides[inner] * std::max<int64_t>(tensor.shape[inner], 1) + draw.pick({0, 8, 8, 4});
    if (!op_of(call).traits_of(name).is_output && draw.one_in(6)) strides[draw.below(2)] = 0;
  }
}

void stretch(Case& call, const std::vector<std::string_view>& tensors, int64_t address_space,
             Draw& draw) {
  // Where the address space is real memory, one such tensor fills it.
  const bool has_room_for_all = address_space >= int64_t{64} << 30;
  const std::string_view chosen = tensors[draw.below(std::ssize(tensors))];
  for (const std::string_view name : tensors) {
    if (call.has(name) && (name == chosen || (has_room_for_all && draw.one_in(2))))
      stretch_one(call.tensor(name), address_space, draw);
  }
}

void vary_views(const Op& op, Case& call, Draw& draw) {
  const int64_t style = draw.below(16);
  Draw bulk = draw.fork();
  if (style == 15) {
    int64_t end = 0;
    for_each_tensor(op, call, [&](TensorData& tensor, int64_t alignment) {
      tensor.storage = tensor.on_host ? "host" : "device";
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
