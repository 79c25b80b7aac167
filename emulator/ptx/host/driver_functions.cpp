// The one function of the driver that the machine has, which makes a tensor map.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <string_view>

#include "emulator/ptx/host/stand_in.h"
#include "emulator/ptx/machine/launch.h"
#include "emulator/ptx/machine/tensor_map.h"

namespace kvassay::emulator::ptx {
namespace {

// It gives 0, or CUDA_ERROR_INVALID_VALUE.
int encode_tensor_map(TensorMap* map, unsigned type, unsigned axes, uint64_t address,
                      const uint64_t* extents, const uint64_t* strides, const uint32_t* box,
                      const uint32_t* steps, unsigned interleave, unsigned swizzle,
                      unsigned /*promotion*/, unsigned fill) {
  // By CUtensorMapDataType. The last two are tf32.
  constexpr std::array<uint8_t, 13> kElementBytes{1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};
  constexpr unsigned kFirstFloat = 6;
  constexpr uint32_t kTooLong = 9;
  if (type >= kElementBytes.size() || axes < 1 || axes > TensorMap::kMostAxes ||
      (fill != 0 && type < kFirstFloat))
    return 1;
  *map = {.address = address,
          .axes = static_cast<uint8_t>(axes),
          .element_bytes = kElementBytes[type],
          .is_rounded = type + 2 >= kElementBytes.size(),
          .is_interleaved = interleave != 0,
          .fills_with_nan = fill != 0,
          .swizzle = static_cast<uint8_t>(swizzle)};
  std::copy_n(extents, axes, map->extents.begin());
  std::copy_n(strides, axes - 1, map->strides.begin());
  std::copy_n(box, axes, map->box.begin());
  for (size_t axis = 0; axis < axes; ++axis)
    map->steps[axis] = static_cast<uint8_t>(std::min(steps[axis], kTooLong));
  return map->problem() != nullptr ? 1 : 0;
}

int missing_function() { return 0; }

// `status` is 0 for a function that was found.
cudaError_t find_in_driver(const char* name, void** function, unsigned long long /*flags*/,
                           int* status) {
  const bool is_known = name == std::string_view("cuTensorMapEncodeTiled");
  if (!is_known) give_up(name);
  *function = is_known ? reinterpret_cast<void*>(&encode_tensor_map)
                       : reinterpret_cast<void*>(&missing_function);
  if (status != nullptr) *status = 0;
  return cudaSuccess;
}

cudaError_t find_version_in_driver(const char* name, void** function, unsigned /*version*/,
                                   unsigned long long flags, int* status) {
  return find_in_driver(name, function, flags, status);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
KVASSAY_STAND_IN(cudaGetDriverEntryPoint, find_in_driver);
KVASSAY_STAND_IN(cudaGetDriverEntryPointByVersion, find_version_in_driver);
KVASSAY_STAND_IN(cuTensorMapEncodeTiled, encode_tensor_map);
// NOLINTEND(readability-identifier-naming)

}  // namespace kvassay::emulator::ptx
