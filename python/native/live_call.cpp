#include "python/native/live_call.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <bit>

#include "core/dlpack.h"
#include "core/named_call.h"
#include "harness/memory/layout.h"
#include "harness/specs/parameter.h"

namespace kvassay::python {
namespace {

using Type = harness::Parameter::Type;

// DLPack 1.3's DLPackExchangeAPI, which is far faster than __dlpack__ and touches no stream.
struct ExchangeApi {
  uint32_t major_version;
  uint32_t minor_version;
  const ExchangeApi* earlier_version;
  std::array<void*, 3> owning_functions;
  int (*view_of)(void* object, DLTensor* view);
  int (*current_stream)(DLDeviceType type, int32_t index, void** stream);
};

const ExchangeApi* exchange_api_of(nb::handle object) {
  // The table lives as long as the process, and so does the type once it is held here.
  static nb::handle last_type;
  static const ExchangeApi* last_api = nullptr;
  if (object.type().is(last_type)) return last_api;
  const nb::object capsule = nb::getattr(object.type(), "__dlpack_c_exchange_api__", nb::none());
  const ExchangeApi* api = nullptr;
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") != 0)
    api =
        static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  while (api != nullptr && api->major_version != 1) api = api->earlier_version;
  last_type.dec_ref();
  last_type = object.type().inc_ref();
  return last_api = api != nullptr && api->view_of != nullptr ? api : nullptr;
}

nb::object frameworks() { return nb::module_::import_("kvassay._frameworks"); }

[[noreturn]] void wrong_type(std::string_view name, std::string_view wanted, nb::handle value) {
  throw WrongCall(fmt::format("{} must be {}, got {}", name, wanted, nb::inst_name(value).c_str()));
}

int64_t to_choice(nb::handle value, const harness::Parameter& parameter) {
  if (!nb::isinstance<nb::str>(value)) return to_integer(parameter.name, value);
  const auto word = nb::cast<std::string_view>(value);
  const auto found = std::ranges::find(parameter.choices, word);
  if (found != parameter.choices.end()) return found - parameter.choices.begin();
  throw std::invalid_argument(fmt::format("{} must be one of {}, got {}", parameter.name,
                                          fmt::join(parameter.choices, ", "), word));
}

}  // namespace

int64_t to_integer(std::string_view name, nb::handle value) {
  if (PyIndex_Check(value.ptr()) == 0) wrong_type(name, "an integer", value);
  const int64_t number = PyLong_AsLongLong(value.ptr());
  if (number == -1 && PyErr_Occurred() != nullptr) {
    nb::python_error error;
    nb::raise_from(error, PyExc_ValueError, "%s must be a 64-bit integer",
                   std::string(name).c_str());
  }
  return number;
}

Tensor TensorImporter::import(std::string_view name, nb::handle object, const Traits& traits) {
  DLTensor view{.device = {kDLCPU, 0}};
  std::vector<int64_t> strides;
  if (const ExchangeApi* api = exchange_api_of(object)) {
    if (api->view_of(object.ptr(), &view) != 0) throw nb::python_error();
  } else {
    if (!nb::hasattr(object, "__dlpack__")) wrong_type(name, "a tensor with __dlpack__", object);
    const nb::object capsule = frameworks().attr("export")(object);
    const auto dtype = nb::cast<std::string>(frameworks().attr("dtype_held_as_bits")(object));
    nb::ndarray<> writable;
    const bool is_written = traits.is_output && !only_reads_;
    if (is_written && !nb::try_cast(capsule, writable, /*convert=*/false))
      throw std::invalid_argument(fmt::format("{} is written to, but it is read-only", name));
    const auto& array = exported_.emplace_back(
        is_written ? nb::ndarray<nb::ro>(writable) : nb::cast<nb::ndarray<nb::ro>>(capsule, false));
    view = {.data = const_cast<void*>(array.data()),
            .device = {static_cast<DLDeviceType>(array.device_type()), array.device_id()},
            .ndim = static_cast<int>(array.ndim()),
            .dtype = std::bit_cast<DLDataType>(array.dtype()),
            .shape = const_cast<int64_t*>(array.shape_ptr()),
            .strides = const_cast<int64_t*>(array.stride_ptr()),
            .byte_offset = 0};
    if (!dtype.empty())
      view.dtype = to_dlpack(std::ranges::find(kDTypes, dtype, &DTypeTraits::name)->dtype);
    if (view.device.device_type == kDLCPU)
      strides = nb::cast<std::vector<int64_t>>(frameworks().attr("numpy_strides")(object));
    if (!strides.empty()) view.strides = strides.data();
  }
  try {
    const Tensor tensor = from_dlpack(traits.is_read_as_bytes ? as_raw_bits(view) : view);
    if (tensor.device.kind == Device::Kind::kCuda && !first_on_gpu_.is_valid()) {
      first_on_gpu_ = nb::borrow(object);
      gpu_index_ = tensor.device.index;
    }
    return tensor;
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(fmt::format("{}: {}", name, error.what()));
  }
}

std::optional<void*> TensorImporter::current_stream() const {
  if (!first_on_gpu_.is_valid()) return std::nullopt;
  const ExchangeApi* api = exchange_api_of(first_on_gpu_);
  if (api == nullptr)
    return std::bit_cast<void*>(
        nb::cast<uintptr_t>(frameworks().attr("current_stream")(first_on_gpu_)));
  void* stream = nullptr;
  if (api->current_stream(kDLCUDA, gpu_index_, &stream) != 0) throw nb::python_error();
  return stream;
}

LiveCall::LiveCall(const harness::Op& op, const nb::dict& arguments, bool only_reads)
    : op_(op), tensors_(only_reads) {
  static const harness::Parameter workspace{kWorkspace, Type::kTensor, kOutput};
  arguments_.reserve(arguments.size() + 4);
  for (const auto [key, value] : arguments) {
    const auto name = nb::cast<std::string_view>(key);
    const harness::Parameter* parameter =
        name == workspace.name ? &workspace : op.find_parameter(name);
    if (parameter == nullptr)
      throw WrongCall(fmt::format("{} has no argument {}", op.name(), name));
    if (!value.is_none()) add(name, value, *parameter);
  }
}

void LiveCall::add(std::string_view name, nb::handle value, const harness::Parameter& parameter) {
  switch (parameter.type) {
    case Type::kTensor:
      return arguments_.push_back({name, tensors_.import(name, value, parameter.traits)});
    case Type::kInteger:
      return arguments_.push_back({name, to_integer(name, value)});
    case Type::kFlag:
      return arguments_.push_back({name, int64_t{static_cast<bool>(nb::bool_(value))}});
    case Type::kChoice:
      return arguments_.push_back({name, to_choice(value, parameter)});
    case Type::kReal:
      if (PyNumber_Check(value.ptr()) == 0) wrong_type(name, "a number", value);
      return arguments_.push_back({name, static_cast<double>(nb::float_(value))});
    case Type::kIntegers: {
      std::vector<int64_t> numbers;
      for (const nb::handle item : value) numbers.push_back(to_integer(name, item));
      return arguments_.push_back({name, std::move(numbers)});
    }
    case Type::kList:
      return add_items(parameter, value);
  }
}

// An item is a dict, or an object with attributes.
void LiveCall::add_items(const harness::Parameter& list, nb::handle items) {
  int64_t index = 0;
  for (const nb::handle item : items) {
    for (const harness::Parameter& member : list.members) {
      const nb::str key(member.name.data(), member.name.size());
      const nb::object value =
          nb::isinstance<nb::dict>(item) ? nb::object(item[key]) : nb::getattr(item, key);
      add(keys_.emplace_back(harness::item_key(list.name, index, member.name)), value, member);
    }
    ++index;
  }
}

}  // namespace kvassay::python
