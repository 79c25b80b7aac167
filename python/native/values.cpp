#include "python/native/values.h"

#include <fmt/format.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstring>

#include "harness/backends/gpu_driver.h"

namespace kvassay::python {

using harness::Range;
using harness::TensorData;

const harness::Op& require_op(std::string_view name) {
  if (const harness::Op* op = harness::find_op(name)) return *op;
  throw std::invalid_argument(fmt::format("there is no op called {}; the ops are {}", name,
                                          fmt::join(harness::op_names(), ", ")));
}

nb::object to_python(const harness::Argument& value, const harness::Parameter& parameter) {
  if (const auto* number = std::get_if<int64_t>(&value)) {
    const bool has_name = *number >= 0 && *number < std::ssize(parameter.choices);
    return has_name ? nb::cast(parameter.choices[*number]) : nb::cast(*number);
  }
  if (const auto* flag = std::get_if<bool>(&value)) return nb::cast(*flag);
  if (const auto* real = std::get_if<double>(&value)) return nb::cast(*real);
  return nb::cast(std::get<harness::Integers>(value));
}

Range addresses_of(const Tensor& tensor) {
  const auto first = static_cast<int64_t>(tensor.address());
  if (tensor.is_empty()) return {first, first};
  Range range{first, first + element_bytes(tensor.dtype)};
  for (int dim = 0; dim < tensor.rank; ++dim) {
    const int64_t reach =
        (tensor.shape[dim] - 1) * tensor.strides[dim] * element_bytes(tensor.dtype);
    (reach < 0 ? range.begin : range.end) += reach;
  }
  return range;
}

void place(TensorData& data, const Tensor& tensor, int64_t lowest) {
  constexpr int64_t kBaseAlignment = 256;
  const int64_t byte =
      static_cast<int64_t>(tensor.address()) - lowest / kBaseAlignment * kBaseAlignment;
  data.offset = byte / element_bytes(tensor.dtype);
  data.byte_offset = byte % element_bytes(tensor.dtype);
}

TensorData copy_of(const Tensor& tensor) {
  TensorData data =
      TensorData::filled(tensor.dtype, {tensor.extents().begin(), tensor.extents().end()});
  if (tensor.is_empty()) return data;
  const Range span = addresses_of(tensor);
  if (!std::ranges::equal(tensor.steps(), data.view(nullptr).steps()))
    data.strides.emplace(tensor.steps().begin(), tensor.steps().end());
  place(data, tensor, span.begin);

  const int64_t before_first = static_cast<int64_t>(tensor.address()) - span.begin;
  const std::byte* first = tensor.as<std::byte>();
  std::vector<std::byte> downloaded;
  if (tensor.device.kind == Device::Kind::kCuda) {
    const harness::Gpu gpu(tensor.device.index);
    downloaded.resize(span.size());
    gpu.wait_for_all_streams();
    gpu.copy(downloaded.data(), first - before_first, span.size(), nullptr);
    gpu.wait_for(nullptr);
    first = downloaded.data() + before_first;
  }
  data.for_each_run([&](const TensorData::Run& run) {
    std::memcpy(data.at(run.index), first + run.offset, run.bytes);
  });
  return data;
}

}  // namespace kvassay::python
