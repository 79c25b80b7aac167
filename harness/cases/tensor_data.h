// A tensor of a case: its values, and how they are to lie in memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/tensor.h"
#include "harness/cases/element.h"

namespace kvassay::harness {

using Integers = std::vector<int64_t>;

// Bytes from `begin` up to, not including, `end`.
struct Range {
  int64_t size() const { return end - begin; }

  int64_t begin = 0;
  int64_t end = 0;
};

struct TensorData {
  static TensorData filled(DType dtype, Integers shape, int64_t value = 0);
  static TensorData list(DType dtype, std::span<const int64_t> values);
  static TensorData single(DType dtype, int64_t value);  // Shape [1].
  static TensorData sparse_zeros(DType dtype, Integers shape);
  static TensorData without_values(DType dtype, Integers shape);

  // The number of values that the tensor stores, or would store if it had values. For a sparse
  // tensor, only the listed rows count.
  int64_t count() const;
  // The number of elements in one row, which is one index of the first dimension.
  int64_t row_count() const;
  int64_t length() const { return shape.at(0); }

  const std::byte* at(int64_t index) const { return &bytes.at(index * element_bytes(dtype)); }
  std::byte* at(int64_t index) { return &bytes.at(index * element_bytes(dtype)); }
  int64_t get(int64_t index) const { return load_integer(dtype, at(index)); }
  void set(int64_t index, int64_t value) { store_integer(dtype, at(index), value); }
  Integers integers() const;
  bool is_uniform() const;  // Whether it has values, and all of them have the same bits.
  void fill(const std::byte* element);

  // Makes the tensor dense and contiguous. Its old bytes stay at the start, followed by zeros.
  void reshape(Integers new_shape);
  void convert(DType new_dtype);  // Values that do not fit become 0.
  // A *straight* tensor has no explicit strides, no offset and no shared storage.
  bool is_straight() const;
  void straighten();

  // A view with this tensor's strides, at the given address.
  Tensor view(void* first_element) const;
  Tensor view_of_values() const;  // A contiguous view of `bytes`. The tensor must not be sparse.
  int64_t first_byte() const;     // The byte offset of element 0 in the tensor's storage.
  Range span() const;  // The bytes of its storage that the tensor reaches. Saturates on overflow.

  // A run is a stretch of stored values that are adjacent in memory. for_each_run() visits all runs
  // in order.
  struct Run {
    int64_t index;   // The index of the run's first value.
    int64_t offset;  // In bytes, from element 0.
    int64_t bytes;
  };
  void for_each_run(const std::function<void(const Run&)>& visit) const;
  int64_t run_count() const;
  Integers coordinates(int64_t index) const;  // The coordinates of stored value number `index`.

  bool operator==(const TensorData&) const = default;

  DType dtype = DType::kUint8;
  Integers shape;                // A negative extent holds no values.
  std::vector<std::byte> bytes;  // Row-major, whatever the strides.
  bool has_values = true;
  // If this is set, the tensor is *sparse*: only these indices of the first dimension, which
  // ascend, hold values and take up memory. The other rows read as zeros, and are not compared.
  std::optional<Integers> rows;
  std::optional<Integers> strides;  // In elements; row-major if unset.
  int64_t offset = 0;               // In elements, from a 256-byte-aligned base.
  int64_t byte_offset = 0;          // In bytes, added to `offset`.
  std::string storage;              // Tensors with one storage name share a base.
  bool on_host = false;
};

}  // namespace kvassay::harness
