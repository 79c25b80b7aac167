#include "harness/memory/footprint.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/arithmetic.h"
#include "harness/cases/sampling.h"
#include "harness/specs/op.h"
#include "harness/specs/parameter.h"
#include "harness/specs/pools.h"
#include "reference/outcome.h"
#include "support/file_error.h"

namespace kvassay::harness {
namespace {

// A trial keeps the call's memory as it was before, after the reference and after the backend. A
// plug-in runs on a copy of its own, and the search for its stray reads makes one more.
constexpr int64_t kImages = 5;
constexpr int64_t kPageBytes = 4096;
// The emulator's race checker keeps 48 bytes for each 4-byte word, in pages that each cover 1 KiB.
// The rest of this factor is for its index of those pages, and for ASan's own tables.
constexpr int64_t kCheckerBytesPerByte = 16;
constexpr int64_t kCheckerPageBytes = 1024;
// Layout lists the address range of each run, and of each gap between two, in vectors that double.
constexpr int64_t kBookkeepingPerRun = 128;
// The reference holds one head of a float input as doubles, and also their absolute values.
constexpr int64_t kWideningBytes = 2 * sizeof(double);
// The rules and the reference copy a list of integers, with the zeros that a sparse one leaves out.
constexpr int64_t kBytesPerListEntry = 4 * sizeof(int64_t);
// Each entry of a call's longest list may add a row to an output whose rows are unordered. The
// reference and the comparison each keep a list of those rows.
constexpr int64_t kBytesPerUnorderedRow = 256;

class Bytes {
 public:
  void add(int64_t count, int64_t each = 1) {
    total_ = saturating_add(total_, saturating_multiply(count, each));
  }
  int64_t total() const { return total_; }

 private:
  int64_t total_ = 0;
};

int64_t value_bytes(const TensorData& tensor) {
  return saturating_multiply(tensor.count(), element_bytes(tensor.dtype));
}

// The bytes of all memory pages that `rows` of the tensor's rows can touch, wherever those rows
// lie.
int64_t bytes_of_pages(const TensorData& tensor, int64_t rows, int64_t page_bytes) {
  if (tensor.shape.empty() || tensor.view(nullptr).is_empty()) return tensor.span().size();
  const TensorData row{
      .dtype = tensor.dtype, .shape = tensor.shape, .rows = Integers{0}, .strides = tensor.strides};
  Bytes each;
  each.add(value_bytes(row));
  each.add(row.run_count(), 2 * page_bytes);  // A run may reach into a page at each of its ends.
  return std::min(saturating_multiply(rows, each.total()), tensor.span().size());
}

bool has_all_values(const Case& call) {
  return std::ranges::all_of(call.args, [](const auto& argument) {
    const auto* tensor = std::get_if<TensorData>(&argument.second);
    return tensor == nullptr || tensor->has_values;
  });
}

struct Circumstances {
  bool values_are_read = false;
  bool is_emulated = false;
};

class CallFootprint {
 public:
  CallFootprint(const Case& call, Circumstances circumstances)
      : call_(call),
        op_(op_of(call)),
        is_sampled_(is_sampled(call)),
        values_are_read_(circumstances.values_are_read),
        is_emulated_(circumstances.is_emulated) {
    for (const auto& [name, value] : call.args) {
      const auto* tensor = std::get_if<TensorData>(&value);
      if (tensor == nullptr) continue;
      values_.add(value_bytes(*tensor));
      place(name, *tensor);
    }
    for (const auto& [name, tensor] : op_.results(call)) {
      if (!call.has(name)) place(name, tensor);
    }
    for (const auto& [name, bytes] : storages_) image_.add(bytes);
    if (!call.expect) return;
    for (const auto& [name, tensor] : call.expect->tensors) {
      if (tensor.has_values) values_.add(value_bytes(tensor));
    }
  }

  int64_t values() const { return values_.total(); }
  int64_t image() const { return image_.total(); }

  // The memory that running the call takes, in addition to its values.
  int64_t working_memory() const {
    // Judging expected values takes two scratch images. kImages includes only the one that a search
    // for stray reads uses.
    const bool expects_tensors = call_.expect && !call_.expect->tensors.empty();
    Bytes bytes = bookkeeping_;
    bytes.add(image(), kImages + (expects_tensors ? 1 : 0));
    bytes.add(values());  // The case is copied to adapt it to a plug-in.
    // A comparison loads both sides of one tensor, and a search for stray reads keeps three sets of
    // outputs.
    bytes.add(std::max(saturating_multiply(largest_tensor_, 2),
                       saturating_multiply(outputs_.total(), 3)));
    if (estimates_.total() > 0) {
      bytes.add(estimates_.total(), expects_tensors ? 2 : 1);
      bytes.add(widened_.total());
    }
    if (has_unordered_rows_) bytes.add(longest_list_, kBytesPerUnorderedRow);
    if (is_emulated_) bytes.add(touched_.total(), kCheckerBytesPerByte);
    return bytes.total();
  }

 private:
  // How many of the tensor's rows hold values, or may be read or written.
  int64_t rows_in_use(const std::string& name, const TensorData& tensor) const {
    if (tensor.shape.empty()) return 1;
    const int64_t held = tensor.rows ? std::ssize(*tensor.rows) : tensor.length();
    if (is_sampled_) return held;
    if (!values_are_read_) return held;
    // In a sequence, an earlier call may supply the values that name the rows.
    if (!has_all_values(call_)) return is_pool(call_, name) ? held : tensor.length();
    if (!is_pool(call_, name)) return count_bounded_rows(call_, name, tensor);
    return saturating_add(count_named_rows(call_, name), tensor.rows ? held : 0);
  }

  // The bytes that the tensor takes in one image. Reading a row that a sparse tensor does not store
  // takes no memory.
  static int64_t image_bytes(const TensorData& tensor, bool is_output, int64_t rows) {
    if (!tensor.rows) return tensor.span().end;
    return bytes_of_pages(tensor, is_output ? rows : std::ssize(*tensor.rows), kPageBytes);
  }

  void place(const std::string& name, const TensorData& tensor) {
    const Traits traits = op_.traits_of(name);
    const bool is_computed = traits.is_output && !is_sampled_;
    const int64_t rows = rows_in_use(name, tensor);
    touched_.add(bytes_of_pages(tensor, rows, kCheckerPageBytes));
    const int64_t bytes = image_bytes(tensor, traits.is_output, rows);
    if (tensor.storage.empty() || tensor.rows) {
      image_.add(bytes);
    } else {
      storages_[tensor.storage] = std::max(storages_[tensor.storage], bytes);
    }
    bookkeeping_.add(std::max<int64_t>(tensor.run_count() - 1, 0), kBookkeepingPerRun);
    largest_tensor_ = std::max(largest_tensor_, value_bytes(tensor));
    if (traits.is_output) outputs_.add(value_bytes(tensor));

    const int64_t elements = tensor.view(nullptr).element_count();
    if (is_float(tensor.dtype) && is_computed) {
      const int64_t estimated =
          traits.is_pool ? saturating_multiply(rows, tensor.row_count()) : elements;
      estimates_.add(estimated, sizeof(reference::Estimate));
      // The reference works out one head's estimates apart, and then copies them into place.
      if (tensor.shape.size() == 3 && elements > 0)
        widened_.add(tensor.shape[2], 2 * sizeof(reference::Estimate));
    }
    if (is_float(tensor.dtype) && !traits.is_output && !is_sampled_ && tensor.shape.size() == 3 &&
        elements > 0)
      widened_.add(saturating_multiply(rows, tensor.shape[2]), kWideningBytes);
    if (!is_sampled_) widened_.add(rows, op_.reference_bytes_per_row(name));
    has_unordered_rows_ |= traits.rows_are_unordered;
    if (tensor.shape.size() != 1) return;
    longest_list_ = std::max(longest_list_, rows);
    // Rules are checked in full, even for a sampled call.
    const int64_t entries = traits.is_read_by_rules ? tensor.length() : rows;
    if (tensor.rows) bookkeeping_.add(entries, kBytesPerListEntry);
  }

  const Case& call_;
  const Op& op_;
  bool is_sampled_;
  bool values_are_read_;
  bool is_emulated_;
  ByName<int64_t> storages_;
  Bytes values_;
  Bytes image_;
  Bytes touched_;
  Bytes outputs_;
  Bytes bookkeeping_;
  Bytes estimates_;
  Bytes widened_;
  int64_t largest_tensor_ = 0;
  int64_t longest_list_ = 0;
  bool has_unordered_rows_ = false;
};

int64_t footprint(const Case& source, Circumstances circumstances) {
  if (source.calls.empty()) {
    const CallFootprint call(source, circumstances);
    return saturating_add(call.values(), call.working_memory());
  }
  // Each call of a sequence leaves its memory for a later one to run in, and its storages to be
  // read. The call that runs is copied twice as it is filled from those storages.
  Bytes kept;
  int64_t most_at_once = 0;
  for (const Case& step : source.calls) {
    const CallFootprint call(step, circumstances);
    kept.add(call.values());
    kept.add(call.image(), 2);
    most_at_once = std::max(
        most_at_once, saturating_add(call.working_memory(), saturating_multiply(call.values(), 2)));
  }
  return saturating_add(kept.total(), most_at_once);
}

std::string size_text(int64_t bytes) {
  if (bytes == kInt64Max) return "more bytes than can be counted";
  if (bytes < 1 << 20) return fmt::format("{} bytes", bytes);
  const bool is_gibibytes = bytes >= 1 << 30;
  return fmt::format("{:.5g} {}", static_cast<double>(bytes) / (is_gibibytes ? 0x1p30 : 0x1p20),
                     is_gibibytes ? "GiB" : "MiB");
}

}  // namespace

int64_t memory_for_shapes(const Case& source) { return footprint(source, {}); }

int64_t memory_to_run(const Case& source, bool is_emulated) {
  return footprint(source, {.values_are_read = true, .is_emulated = is_emulated});
}

void require_memory(std::string_view subject, int64_t bytes, int64_t max_memory,
                    const std::string& key) {
  if (bytes <= max_memory && bytes < kInt64Max) return;
  throw support::FileError(key, fmt::format("{} {}, and the limit is {}; --max-memory raises it",
                                            subject, size_text(bytes), size_text(max_memory)));
}

}  // namespace kvassay::harness
