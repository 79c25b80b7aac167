#include "core/operand_rules.h"

#include <algorithm>
#include <utility>

#include "core/arithmetic.h"

namespace kvassay {

bool is_aligned(const Tensor& tensor, int64_t bytes) {
  return tensor.address() % bytes == 0 && (tensor.data != nullptr || tensor.is_empty());
}

bool has_negative_extent_or_stride(const Tensor& tensor) {
  const auto is_negative = [](int64_t value) { return value < 0; };
  return std::ranges::any_of(tensor.extents(), is_negative) ||
         std::ranges::any_of(tensor.steps(), is_negative);
}

bool plainly_overlaps_itself(const Tensor& tensor) {
  if (tensor.is_empty()) return false;
  for (int dim = 0; dim < tensor.rank; ++dim) {
    if (tensor.shape[dim] > 1 && tensor.strides[dim] == 0) return true;
  }
  return false;
}

bool plainly_overlap(const Tensor& a, const Tensor& b) {
  if (a.device != b.device) return false;
  const Tensor& low = a.address() <= b.address() ? a : b;
  const Tensor& high = a.address() <= b.address() ? b : a;
  const int64_t low_bytes = saturating_multiply(low.element_count(), element_bytes(low.dtype));
  return high.address() - low.address() < static_cast<uint64_t>(low_bytes) && !high.is_empty() &&
         a.is_contiguous() && b.is_contiguous();
}

AnyOperand::AnyOperand(std::string argument, std::string label,
                       std::function<const Tensor*(AnyArgs, size_t)> get, RuleSet::Count count)
    : argument(std::move(argument)),
      label(std::move(label)),
      get(std::move(get)),
      count(std::move(count)) {}

OperandRules::OperandRules(std::string op, std::string prefix)
    : RuleSet(std::move(op)), prefix_(std::move(prefix)) {}

void OperandRules::worded_with(std::string prefix) { prefix_ = std::move(prefix); }

void OperandRules::append_on(const AnyOperand& arg, const std::string& check,
                             const std::string& message, const TensorTest& test, ErrorKind kind) {
  const auto add_rule = [&] {
    append(
        arg.argument + "." + check, prefix_ + replace_all(message, "{name}", arg.label),
        [get = arg.get, test](AnyArgs args, size_t item) {
          const Tensor* tensor = get(args, item);
          return tensor != nullptr ? test(*tensor, args) : Breach();
        },
        kind);
  };
  arg.count ? for_each_item(arg.count, add_rule) : add_rule();
}

void OperandRules::contiguous(const AnyOperand& arg) {
  append_on(arg, "contiguous", "{name} must be contiguous",
            [](const Tensor& tensor, AnyArgs) { return broken_if(!tensor.is_contiguous()); });
}

void OperandRules::dtype(const AnyOperand& arg, DType dtype) {
  append_on(arg, "dtype", "{name} must have dtype " + to_text(dtype) + ", got {dtype}",
            [dtype](const Tensor& tensor, AnyArgs) {
              return broken_if(tensor.dtype != dtype, tensor.dtype);
            });
}

void OperandRules::dtype_among(const AnyOperand& arg, const std::vector<DType>& dtypes) {
  std::string names;
  for (const DType& dtype : dtypes)
    names += (names.empty() ? "" : &dtype == &dtypes.back() ? " or " : ", ") + to_text(dtype);
  append_on(arg, "dtype", "{name} must have dtype " + names + ", got {dtype}",
            [dtypes](const Tensor& tensor, AnyArgs) {
              return broken_if(std::ranges::count(dtypes, tensor.dtype) == 0, tensor.dtype);
            });
}

void OperandRules::integers(const AnyOperand& arg) {
  dtype_among(arg, {DType::kInt32, DType::kInt64});
}

void OperandRules::rank_between(const AnyOperand& arg, int named, int least, int most) {
  append_on(arg, "rank", "{name} must be " + std::to_string(named) + "-D, got shape {shape}",
            [least, most](const Tensor& tensor, AnyArgs) {
              return broken_if(tensor.rank < least || tensor.rank > most, tensor.extents());
            });
}

void OperandRules::rank(const AnyOperand& arg, int rank) { rank_between(arg, rank, rank, rank); }

void OperandRules::rank(const AnyOperand& arg, int rank, const std::string& message,
                        ErrorKind kind) {
  append_on(
      arg, "rank", message,
      [rank](const Tensor& tensor, AnyArgs) { return broken_if(tensor.rank != rank); }, kind);
}

void OperandRules::has_extent(const AnyOperand& arg, int rank) {
  rank_between(arg, rank, 1, kMaxRank);
}

void OperandRules::single_element(const AnyOperand& arg) {
  rank(arg, 1);
  append_on(arg, "length", "{name} length must be 1, got {actual}",
            [](const Tensor& tensor, AnyArgs) {
              return broken_if(tensor.shape[0] != 1, tensor.shape[0]);
            });
}

void OperandRules::same_dtype(const AnyOperand& arg, const AnyOperand& first) {
  append_on(arg, "dtype", "{name} must have dtype {dtype}, got {actual}",
            [get = first.get](const Tensor& tensor, AnyArgs args) {
              const DType wanted = get(args, 0)->dtype;
              return broken_if(tensor.dtype != wanted, wanted, tensor.dtype);
            });
}

void OperandRules::on_host(const AnyOperand& arg) {
  append_on(arg, "on_host", "{name} must be a host tensor, got one on {device}",
            [](const Tensor& tensor, AnyArgs) {
              return broken_if(tensor.device.kind != Device::Kind::kHost, tensor.device);
            });
}

void OperandRules::on_gpu(const AnyOperand& arg) {
  append_on(arg, "on_gpu", "tensors must be on a CUDA device, got {device}",
            [](const Tensor& tensor, AnyArgs) {
              return broken_if(tensor.device.kind != Device::Kind::kCuda, tensor.device);
            });
}

void OperandRules::same_device(const AnyOperand& arg, const AnyOperand& first) {
  append_on(arg, "device", "{name} must be on " + first.label + "'s device {device}, got {actual}",
            [get = first.get](const Tensor& tensor, AnyArgs args) {
              const Device wanted = get(args, 0)->device;
              return broken_if(tensor.device != wanted, wanted, tensor.device);
            });
}

void OperandRules::no_self_overlap(const AnyOperand& arg) {
  append_on(arg, "self_overlap",
            "{name} must not overlap itself, got shape {shape} and strides {strides}",
            [](const Tensor& tensor, AnyArgs) {
              return broken_if(plainly_overlaps_itself(tensor), tensor.extents(), tensor.steps());
            });
}

void OperandRules::views_are_safe(const std::vector<const AnyOperand*>& all, size_t inputs,
                                  const std::vector<std::string>& aligned_already) {
  for (const AnyOperand* arg : all) {
    append_on(
        *arg, "negative_layout",
        "{name} must have no negative extent or stride, got shape {shape} and strides {strides}",
        [](const Tensor& tensor, AnyArgs) {
          return broken_if(has_negative_extent_or_stride(tensor), tensor.extents(), tensor.steps());
        });
  }
  for (const AnyOperand* arg : all) {
    if (std::ranges::count(aligned_already, arg->argument) != 0) continue;
    append_on(*arg, "alignment",
              "{name} must have a non-null address that is a multiple of {n} bytes",
              [](const Tensor& tensor, AnyArgs) {
                const int64_t bytes = element_bytes(tensor.dtype);
                return broken_if(!is_aligned(tensor, bytes), bytes);
              });
  }
  // Each output is checked against every tensor before it, which covers each pair once.
  std::vector<AnyOperand> earlier;
  for (const AnyOperand* arg : all) {
    if (earlier.size() >= inputs && !earlier.empty()) disjoint(*arg, earlier);
    earlier.push_back(*arg);
  }
}

void OperandRules::disjoint(const AnyOperand& output, std::vector<AnyOperand> others) {
  append_on(output, "overlap", "{name} must not overlap {other}",
            [others = std::move(others)](const Tensor& tensor, AnyArgs args) -> Breach {
              for (const AnyOperand& other : others) {
                const size_t items = other.count ? other.count(args) : 1;
                for (size_t item = 0; item < items; ++item) {
                  const Tensor* candidate = other.get(args, item);
                  if (candidate == nullptr || !plainly_overlap(tensor, *candidate)) continue;
                  return broken_if(true, replace_all(other.label, "{i}", std::to_string(item)));
                }
              }
              return std::nullopt;
            });
}

}  // namespace kvassay
