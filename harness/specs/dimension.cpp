#include "harness/specs/dimension.h"

#include <algorithm>

namespace kvassay::harness {
namespace {

int64_t moved(int64_t place, Range cut) {
  return place - (std::clamp(place, cut.begin, cut.end) - cut.begin);
}

// The strides stay as they are, so far offsets survive the cut.
void cut_tensor(TensorData& tensor, int dim, Range cut) {
  if (dim >= std::ssize(tensor.shape)) return;
  TensorData inner{.shape = Integers(tensor.shape.begin() + dim, tensor.shape.end())};
  const int64_t step_bytes = inner.row_count() * element_bytes(tensor.dtype);
  const bool is_sparse_axis = dim == 0 && tensor.rows;
  const auto is_cut = [&](int64_t index) { return index >= cut.begin && index < cut.end; };

  std::vector<std::byte> kept;
  for (int64_t step = 0; step * step_bytes < std::ssize(tensor.bytes); ++step) {
    if (is_cut(is_sparse_axis ? tensor.rows->at(step) : step % tensor.shape[dim])) continue;
    const auto first = tensor.bytes.begin() + step * step_bytes;
    kept.insert(kept.end(), first, first + step_bytes);
  }
  tensor.bytes = std::move(kept);
  tensor.shape[dim] = moved(tensor.shape[dim], cut);
  if (!is_sparse_axis) return;
  std::erase_if(*tensor.rows, is_cut);
  for (int64_t& row : *tensor.rows) row = moved(row, cut);
  if (std::ssize(*tensor.rows) == tensor.shape[0] && !tensor.strides) tensor.rows.reset();
}

}  // namespace

int64_t extent_of(const Case& call, const Dimension& dimension) {
  int64_t extent = 0;
  for (const auto& [name, dim] : dimension.axes) {
    const auto found = call.args.find(name);
    const auto* tensor =
        found != call.args.end() ? std::get_if<TensorData>(&found->second) : nullptr;
    if (tensor != nullptr && dim < std::ssize(tensor->shape))
      extent = std::max(extent, tensor->shape[dim]);
  }
  return extent;
}

Case without(Case call, const Dimension& dimension, Range cut) {
  for (const auto& [name, dim] : dimension.axes) {
    if (!call.has(name)) continue;
    if (auto* list = std::get_if<Integers>(&call.args.at(name))) {
      list->erase(list->begin() + std::min(cut.begin, std::ssize(*list)),
                  list->begin() + std::min(cut.end, std::ssize(*list)));
    } else {
      cut_tensor(call.tensor(name), dim, cut);
    }
  }
  for (const std::string& name : dimension.places) {
    if (!call.has(name)) continue;
    Argument& value = call.args.at(name);
    if (auto* place = std::get_if<int64_t>(&value)) *place = moved(*place, cut);
    if (auto* list = std::get_if<Integers>(&value)) {
      for (int64_t& place : *list) place = moved(place, cut);
    }
    if (auto* tensor = std::get_if<TensorData>(&value);
        tensor != nullptr && !is_float(tensor->dtype)) {
      for (int64_t i = 0, count = tensor->count(); i < count; ++i)
        tensor->set(i, moved(tensor->get(i), cut));
    }
  }
  return call;
}

}  // namespace kvassay::harness
