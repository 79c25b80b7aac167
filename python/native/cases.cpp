// Saves live tensors as a case.
#include <fmt/format.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstring>

#include "core/arithmetic.h"
#include "harness/backends/gpu_driver.h"
#include "harness/files/stored_case.h"
#include "harness/judging/screening.h"
#include "harness/memory/footprint.h"
#include "harness/specs/parameter.h"
#include "harness/specs/pools.h"
#include "python/native/module.h"
#include "support/file_error.h"

namespace kvassay::python {
namespace {

using harness::Integers;
using harness::Range;
using harness::TensorData;
using LiveTensors = harness::ByName<Tensor>;

// A pool up to this size is saved whole, so that a stray write to any of its rows shows.
constexpr int64_t kMostBytesOfAWholePool = 1 << 20;

// Tensors whose addresses overlap get one storage.
void share_storage(harness::Case& call, const LiveTensors& live) {
  std::vector<std::pair<std::string_view, Tensor>> tensors(live.begin(), live.end());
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

// All of a tensor but its values.
TensorData outline_of(const Tensor& tensor) {
  TensorData data{.dtype = tensor.dtype,
                  .shape = {tensor.extents().begin(), tensor.extents().end()}};
  if (tensor.is_empty()) return data;
  if (!std::ranges::equal(tensor.steps(), data.view(nullptr).steps()))
    data.strides.emplace(tensor.steps().begin(), tensor.steps().end());
  place(data, tensor, addresses_of(tensor).begin);
  return data;
}

// Copies the rows that `pool` lists, and touches no others.
void copy_rows(const Tensor& tensor, TensorData& pool) {
  pool.bytes.resize(pool.count() * element_bytes(pool.dtype));
  std::optional<harness::Gpu> gpu;
  if (tensor.device.kind == Device::Kind::kCuda)
    gpu.emplace(tensor.device.index).wait_for_all_streams();

  // Runs that are adjacent in the pool are copied together, since each copy from a GPU is slow.
  TensorData::Run pending{0, 0, 0};
  const auto copy_pending = [&] {
    if (pending.bytes == 0) return;
    const std::byte* from = tensor.as<std::byte>() + pending.offset;
    gpu ? gpu->copy(pool.at(pending.index), from, pending.bytes, nullptr)
        : void(std::memcpy(pool.at(pending.index), from, pending.bytes));
  };
  pool.for_each_run([&](const TensorData::Run& run) {
    if (run.offset == pending.offset + pending.bytes) {
      pending.bytes += run.bytes;
      return;
    }
    copy_pending();
    pending = run;
  });
  copy_pending();
  if (gpu) gpu->wait_for(nullptr);
}

// Reads a live call into a case.
class Snapshot {
 public:
  Snapshot(const harness::Op& op, const LiveCall& live) : call_{.op = std::string(op.name())} {
    if (!op.declaration().empty()) call_.declared_op = &op;
    const bool is_on_gpu = live.tensors().current_stream().has_value();
    for (const auto& [name, value] : live.named().arguments) {
      const harness::Parameter* parameter = op.find_parameter(name);
      if (parameter == nullptr) continue;  // A workspace.
      if (const auto* tensor = std::get_if<Tensor>(&value)) {
        tensors_.emplace(name, *tensor);
        TensorData placeholder = TensorData::filled(tensor->dtype, {0});
        placeholder.on_host =
            is_on_gpu ? tensor->device == Device::host() : parameter->traits.is_on_host;
        call_.set(name, placeholder);
      } else if (const auto* number = std::get_if<int64_t>(&value)) {
        const bool is_flag = parameter->type == harness::Parameter::Type::kFlag;
        call_.set(name, is_flag ? harness::Argument(*number != 0) : *number);
      } else if (const auto* real = std::get_if<double>(&value)) {
        call_.set(name, *real);
      } else {
        call_.set(name, std::get<std::vector<int64_t>>(value));
      }
    }
    harness::read_case(write_case(call_));  // It names any argument that is missing.
  }

  harness::Case take() && {
    for (const auto& [name, tensor] : tensors_) {
      if (!is_pool(call_, name)) copy(name);
    }
    for (const std::string& pool : pools_of(call_)) copy(pool);
    share_storage(call_, tensors_);
    return std::move(call_);
  }

 private:
  void copy(const std::string& name) {
    const Tensor& tensor = tensors_.at(name);
    const bool is_on_host = call_.tensor(name).on_host;
    TensorData& data = call_.tensor(name) = outline_of(tensor);
    if (is_pool(call_, name) && data.span().size() > kMostBytesOfAWholePool) {
      Integers rows = named_rows(call_, name);
      if (std::ssize(rows) < data.length()) data.rows = std::move(rows);
    }

    const int64_t values = saturating_multiply(data.count(), element_bytes(data.dtype));
    bytes_ = saturating_add(bytes_, values);
    if (bytes_ > harness::kDefaultMaxMemory ||
        (!data.rows && data.span().size() > harness::kDefaultMaxMemory)) {
      throw std::invalid_argument(
          fmt::format("with {}, the call's tensors are over the limit of {} GiB; pass only the "
                      "parts that the call uses",
                      name, harness::kDefaultMaxMemory >> 30));
    }
    if (data.rows) {
      copy_rows(tensor, data);
    } else {
      data = copy_of(tensor);
    }
    data.on_host = is_on_host;
    // No rule of a declared op looks at the stride of an extent of 1.
    if (call_.declared_op != nullptr && tensor.is_contiguous()) data.strides.reset();
  }

  harness::Case call_;
  LiveTensors tensors_;
  int64_t bytes_ = 0;
};

// Why `kvassay replay` would not compare the results of this call.
std::vector<std::string> warnings_about(const harness::Case& call) {
  const int64_t memory = memory_to_run(call, /*is_emulated=*/false);
  if (memory > harness::kDefaultMaxMemory) {
    return {fmt::format("is too large to be checked now; replay it with --max-memory {}GiB",
                        (memory >> 30) + 1)};
  }
  const auto unchecked = [](std::string_view problem, std::string_view expectation) {
    return fmt::format(
        "{}. Replaying it compares no results, so it counts as skipped. If that is intended, add "
        "\"expect\": {} to the file.",
        problem, expectation);
  };
  const harness::Screening screening = screen(call);
  if (screening.refusal)
    return {unchecked("is refused with " + describe(*screening.refusal), R"({"error": {}})")};
  if (screening.has_bad_data) return {unchecked("holds bad data", R"({"bad_data": true})")};
  return {};
}

std::vector<std::string> save_case(const std::filesystem::path& path, std::string_view op,
                                   const nb::dict& arguments, const std::string& note) {
  const LiveCall live(op_from(op), arguments, /*only_reads=*/true);
  harness::Case call = Snapshot(op_from(op), live).take();
  call.note = note;
  try {
    write_case_file(path, call);
  } catch (const support::FileError& error) {
    PyErr_SetObject(PyExc_OSError, nb::steal(PyUnicode_DecodeFSDefault(error.what())).ptr());
    throw nb::python_error();
  }
  return warnings_about(call);
}

}  // namespace

void define_cases(nb::module_& module) { module.def("save_case", save_case); }

}  // namespace kvassay::python
