#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>

#include "core/dtype.h"

namespace kvassay {

struct Device {
  enum class Kind : uint8_t { kHost, kCuda };

  static constexpr Device host() { return {Kind::kHost, 0}; }
  static constexpr Device cuda(int index = 0) { return {Kind::kCuda, index}; }
  bool operator==(const Device&) const = default;

  Kind kind = Kind::kCuda;
  int index = 0;
};

inline constexpr int kMaxRank = 8;

// A view of memory that someone else owns. It may describe anything, nonsense included: the rules
// of an op decide what that op accepts.
struct Tensor {
  using Dims = std::array<int64_t, kMaxRank>;

  // Row-major. Throws std::invalid_argument for more than kMaxRank dimensions.
  static Tensor contiguous(void* data, DType dtype, std::span<const int64_t> shape,
                           Device device = Device::cuda());
  static Tensor contiguous(void* data, DType dtype, std::initializer_list<int64_t> shape,
                           Device device = Device::cuda());

  std::span<const int64_t> extents() const { return {shape.data(), static_cast<size_t>(rank)}; }
  std::span<const int64_t> steps() const { return {strides.data(), static_cast<size_t>(rank)}; }
  bool is_empty() const;
  int64_t element_count() const;  // Saturates at the largest int64.
  bool is_contiguous() const;     // By PyTorch's definition.
  uintptr_t address() const { return reinterpret_cast<uintptr_t>(data); }

  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }

  void* data = nullptr;  // The first element.
  DType dtype = DType::kUint8;
  Device device;
  int rank = 0;
  Dims shape{};
  Dims strides{};  // In elements.
};

}  // namespace kvassay
