#include "harness/cases/tensor_data.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "core/arithmetic.h"

namespace kvassay::harness {
namespace {

int64_t product(std::span<const int64_t> extents) {
  int64_t result = 1;
  for (const int64_t extent : extents) {
    result = saturating_multiply(result, std::max<int64_t>(extent, 0));
  }
  return result;
}

struct Runs {
  int outer_rank;  // The dimensions after these are adjacent in memory.
  int64_t length;
};

Runs find_runs(const Tensor& tensor, bool is_sparse) {
  Runs runs{tensor.rank, 1};
  for (; runs.outer_rank > (is_sparse ? 1 : 0); --runs.outer_rank) {
    const int dim = runs.outer_rank - 1;
    if (tensor.shape[dim] != 1 && tensor.strides[dim] != runs.length) break;
    runs.length = saturating_multiply(runs.length, tensor.shape[dim]);
  }
  return runs;
}

}  // namespace

TensorData TensorData::filled(DType dtype, Integers shape, int64_t value) {
  TensorData tensor{.dtype = dtype, .shape = std::move(shape)};
  tensor.bytes.resize(tensor.count() * element_bytes(dtype));
  std::array<std::byte, sizeof(int64_t)> element{};
  store_number(dtype, element.data(), static_cast<Number>(value));
  if (value != 0) tensor.fill(element.data());
  return tensor;
}

TensorData TensorData::list(DType dtype, std::span<const int64_t> values) {
  TensorData tensor = filled(dtype, {std::ssize(values)});
  for (int64_t i = 0; i < std::ssize(values); ++i) tensor.set(i, values[i]);
  return tensor;
}

TensorData TensorData::single(DType dtype, int64_t value) { return list(dtype, {&value, 1}); }

TensorData TensorData::sparse_zeros(DType dtype, Integers shape) {
  return {.dtype = dtype, .shape = std::move(shape), .rows = Integers{}};
}

TensorData TensorData::without_values(DType dtype, Integers shape) {
  return {.dtype = dtype, .shape = std::move(shape), .has_values = false};
}

int64_t TensorData::count() const {
  return rows ? saturating_multiply(std::ssize(*rows), row_count()) : product(shape);
}

int64_t TensorData::row_count() const {
  return shape.empty() ? 1 : product(std::span(shape).subspan(1));
}

Integers TensorData::integers() const {
  Integers values(count());
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = get(i);
  return values;
}

bool TensorData::is_uniform() const {
  return !bytes.empty() &&
         std::equal(bytes.begin() + element_bytes(dtype), bytes.end(), bytes.begin());
}

void TensorData::fill(const std::byte* element) {
  if (bytes.empty()) return;
  std::memcpy(bytes.data(), element, element_bytes(dtype));
  for (size_t done = element_bytes(dtype); done < bytes.size(); done *= 2) {
    std::memcpy(&bytes[done], bytes.data(), std::min(done, bytes.size() - done));
  }
}

void TensorData::reshape(Integers new_shape) {
  shape = std::move(new_shape);
  rows.reset();
  strides.reset();
  bytes.resize(count() * element_bytes(dtype));
}

bool TensorData::is_straight() const {
  return !strides && offset == 0 && byte_offset == 0 && storage.empty();
}

void TensorData::straighten() {
  strides.reset();
  offset = byte_offset = 0;
  storage.clear();
  if (rows && std::ssize(*rows) == length()) rows.reset();
}

void TensorData::convert(DType new_dtype) {
  const TensorData old = *this;
  dtype = new_dtype;
  bytes.assign(count() * element_bytes(dtype), std::byte{0});
  for (int64_t i = 0, end = count(); i < end; ++i) {
    if (!store_number(dtype, at(i), load_number(old.dtype, old.at(i))))
      store_number(dtype, at(i), 0);
  }
}

Tensor TensorData::view(void* first_element) const {
  Tensor tensor =
      Tensor::contiguous(first_element, dtype, shape, on_host ? Device::host() : Device::cuda());
  if (strides) std::ranges::copy(*strides, tensor.strides.begin());
  return tensor;
}

Tensor TensorData::view_of_values() const {
  return Tensor::contiguous(const_cast<std::byte*>(bytes.data()), dtype, shape);
}

int64_t TensorData::first_byte() const {
  return saturating_add(saturating_multiply(offset, element_bytes(dtype)), byte_offset);
}

Range TensorData::span() const {
  const Tensor tensor = view(nullptr);
  Range range{first_byte(), first_byte()};
  if (tensor.is_empty()) return range;
  range.end = saturating_add(range.end, element_bytes(dtype));
  for (int dim = 0; dim < tensor.rank; ++dim) {
    const int64_t reach = saturating_multiply(
        saturating_multiply(tensor.shape[dim] - 1, tensor.strides[dim]), element_bytes(dtype));
    int64_t& side = reach < 0 ? range.begin : range.end;
    side = saturating_add(side, reach);
  }
  return range;
}

void TensorData::for_each_run(const std::function<void(const Run&)>& visit) const {
  const int64_t total = count();
  if (total == 0) return;
  const Tensor tensor = view(nullptr);
  const auto [outer_rank, run] = find_runs(tensor, rows.has_value());
  Tensor::Dims place{};
  for (int64_t index = 0; index < total; index += run) {
    int64_t element = 0;
    for (int dim = 0; dim < outer_rank; ++dim) {
      element += (dim == 0 && rows ? (*rows)[place[0]] : place[dim]) * tensor.strides[dim];
    }
    visit({index, element * element_bytes(dtype), run * element_bytes(dtype)});
    for (int dim = outer_rank - 1; dim >= 0 && ++place[dim] == tensor.shape[dim]; --dim) {
      place[dim] = 0;
    }
  }
}

int64_t TensorData::run_count() const {
  return count() == 0 ? 0 : count() / find_runs(view(nullptr), rows.has_value()).length;
}

Integers TensorData::coordinates(int64_t index) const {
  Integers place(shape.size());
  for (size_t dim = shape.size(); dim-- > 1; index /= shape[dim]) place[dim] = index % shape[dim];
  if (!place.empty()) place[0] = rows ? rows->at(index) : index;
  return place;
}

}  // namespace kvassay::harness
