// Converts tensors to and from DLPack. This is header-only, so that only the programs that use it
// need DLPack.
#pragma once

#include <dlpack/dlpack.h>

#include <algorithm>
#include <cstddef>
#include <stdexcept>
#include <string>

#include "core/tensor.h"

namespace kvassay {

constexpr DLDataType to_dlpack(DType dtype) {
  constexpr uint8_t kBoolCode = 6;           // kDLBool, which DLPack names from 0.8 on.
  constexpr uint8_t kFloat8E4m3fnCode = 10;  // These two are named from DLPack 1.1 on.
  constexpr uint8_t kFloat8E5m2Code = 12;
  uint8_t code = is_float(dtype) ? kDLFloat : kDLInt;
  if (is_unsigned(dtype)) code = dtype == DType::kBool ? kBoolCode : uint8_t{kDLUInt};
  if (dtype == DType::kFloat8E5m2) code = kFloat8E5m2Code;
  if (dtype == DType::kBfloat16) code = kDLBfloat;
  if (dtype == DType::kFloat8E4m3fn) code = kFloat8E4m3fnCode;
  return {code, static_cast<uint8_t>(8 * element_bytes(dtype)), 1};
}

// The result points into `tensor` for its shape and strides, and must not outlive it.
inline DLTensor to_dlpack(Tensor& tensor) {
  const bool on_host = tensor.device.kind == Device::Kind::kHost;
  return {.data = tensor.data,
          .device = {on_host ? kDLCPU : kDLCUDA, tensor.device.index},
          .ndim = tensor.rank,
          .dtype = to_dlpack(tensor.dtype),
          .shape = tensor.shape.data(),
          .strides = tensor.strides.data(),
          .byte_offset = 0};
}

// For a tensor that is only read as bytes, such as an fp8 KV cache: a dtype that Tensor lacks
// becomes the integer of its width.
inline DLTensor as_raw_bits(DLTensor source) {
  const int bits = source.dtype.bits * source.dtype.lanes;
  const bool is_known = std::ranges::any_of(kDTypes, [&](const DTypeTraits& candidate) {
    return to_dlpack(candidate.dtype).code == source.dtype.code && 8 * candidate.bytes == bits;
  });
  if ((!is_known || source.dtype.lanes != 1) && bits <= 64)
    source.dtype = {kDLInt, static_cast<uint8_t>(bits), 1};
  return source;
}

// Throws std::invalid_argument for a dtype, device or rank that Tensor cannot describe.
inline Tensor from_dlpack(const DLTensor& source) {
  const auto* match = std::ranges::find_if(kDTypes, [&](const DTypeTraits& candidate) {
    const DLDataType type = to_dlpack(candidate.dtype);
    return type.code == source.dtype.code && type.bits == source.dtype.bits &&
           type.lanes == source.dtype.lanes;
  });
  if (match == kDTypes.end()) {
    throw std::invalid_argument("unsupported DLPack dtype: code " +
                                std::to_string(source.dtype.code) + ", " +
                                std::to_string(source.dtype.bits) + " bits, " +
                                std::to_string(source.dtype.lanes) + " lanes");
  }
  const DLDeviceType kind = source.device.device_type;
  const bool on_host = kind == kDLCPU || kind == kDLCUDAHost;
  if (!on_host && kind != kDLCUDA && kind != kDLCUDAManaged) {
    throw std::invalid_argument("unsupported DLPack device type " + std::to_string(kind));
  }
  if (source.ndim < 0) throw std::invalid_argument("a DLPack tensor has a negative rank");

  Tensor tensor =
      Tensor::contiguous(static_cast<std::byte*>(source.data) + source.byte_offset, match->dtype,
                         std::span<const int64_t>(source.shape, source.ndim),
                         on_host ? Device::host() : Device::cuda(source.device.device_id));
  if (source.strides != nullptr) std::copy_n(source.strides, source.ndim, tensor.strides.begin());
  return tensor;
}

}  // namespace kvassay
