// Saves live tensors as a case.
#include <fmt/format.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>

#include "harness/cases/case_file.h"
#include "harness/cases/file_error.h"
#include "harness/cases/text_file.h"
#include "python/native/module.h"

namespace kvassay::python {
namespace {

using harness::Range;
using harness::TensorData;

constexpr int64_t kMostBytes = int64_t{1} << 30;

// Tensors whose addresses overlap get one storage.
void share_storage(harness::Case& call, std::vector<std::pair<std::string_view, Tensor>> tensors) {
  std::erase_if(tensors, [](const auto& entry) { return entry.second.is_empty(); });
  std::ranges::sort(tensors, {},
                    [](const auto& entry) { return addresses_of(entry.second).begin; });
  for (size_t first = 0, end = 0; first < tensors.size(); first = end) {
    Range all = addresses_of(tensors[first].second);
    for (end = first + 1; end < tensors.size() && addresses_of(tensors[end].second).begin < all.end;
         ++end)
      all.end = std::max(all.end, addresses_of(tensors[end].second).end);
    for (size_t i = first; i < end && end - first > 1; ++i) {
      TensorData& data = call.tensor(tensors[i].first);
      data.storage = tensors[first].first;
      place(data, tensors[i].second, all.begin);
    }
  }
}

harness::Case case_of(const harness::Op& op, const LiveCall& live) {
  harness::Case call{.op = std::string(op.name())};
  std::vector<std::pair<std::string_view, Tensor>> tensors;
  const bool is_on_gpu = live.tensors().current_stream().has_value();
  for (const auto& [name, value] : live.named().arguments) {
    const harness::Parameter* parameter = op.find_parameter(name);
    if (parameter == nullptr) continue;  // A workspace.
    if (const auto* tensor = std::get_if<Tensor>(&value)) {
      if (std::max(addresses_of(*tensor).size(), tensor->element_count()) > kMostBytes)
        throw std::invalid_argument(
            fmt::format("{} is over 1 GiB; pass the part that the call uses", name));
      call.set(name, copy_of(*tensor));
      call.tensor(name).on_host =
          is_on_gpu ? tensor->device == Device::host() : parameter->traits.is_on_host;
      tensors.emplace_back(name, *tensor);
    } else if (const auto* number = std::get_if<int64_t>(&value)) {
      const bool is_flag = parameter->type == harness::Parameter::Type::kFlag;
      call.set(name, is_flag ? harness::Argument(*number != 0) : *number);
    } else if (const auto* real = std::get_if<double>(&value)) {
      call.set(name, *real);
    } else {
      call.set(name, std::get<std::vector<int64_t>>(value));
    }
  }
  share_storage(call, tensors);
  return call;
}

void save_case(const std::filesystem::path& path, std::string_view op, const nb::dict& arguments,
               const std::string& note) {
  harness::Case call =
      case_of(require_op(op), LiveCall(require_op(op), arguments, /*only_reads=*/true));
  call.note = note;
  const std::string text = write_case(call);
  if (std::ssize(text) > harness::kMaxFileBytes)
    throw std::invalid_argument("a case file may take 256 MiB; pass the parts that the call uses");
  harness::read_case(text);  // It names any argument that is missing.
  try {
    harness::write_file(path, text);
  } catch (const harness::FileError& error) {
    PyErr_SetString(PyExc_OSError, fmt::format("{}: {}", path.string(), error.what()).c_str());
    throw nb::python_error();
  }
}

}  // namespace

void define_cases(nb::module_& module) { module.def("save_case", save_case); }

}  // namespace kvassay::python
