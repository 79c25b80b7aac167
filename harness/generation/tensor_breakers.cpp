#include "harness/generation/tensor_breakers.h"

#include <fmt/format.h>

#include <algorithm>

#include "harness/generation/views.h"
#include "harness/specs/op.h"

namespace kvassay::harness {
namespace {

std::optional<Victim> find_victim(const Target& target, Case& call, Draw& draw) {
  if (!target.needs.empty() && !call.has(target.needs)) return std::nullopt;
  if (target.argument == kStatus && !call.has(kStatus)) {
    call.set(kStatus, TensorData::single(DType::kInt32, 0));
  }
  const int64_t item = target.is_list ? draw.below(call.item_count(target.argument)) : 0;
  const std::string key =
      target.is_list ? item_key(target.argument, item, "tensor") : target.argument;
  if (!call.has(key)) return std::nullopt;
  return Victim{call, draw, call.tensor(key), target.is_list ? key : target.label, item};
}

std::string layout_text(TensorData& tensor) {
  return fmt::format("got shape {} and strides {}", python_tuple(tensor.shape),
                     python_tuple(explicit_strides(tensor)));
}

}  // namespace

DType change_dtype(Victim& victim, std::initializer_list<DType> allowed) {
  const DType old = victim.tensor.dtype;
  std::vector<DType> wrong;
  for (const DTypeTraits& type : kDTypes) {
    if (type.dtype != old && std::ranges::count(allowed, type.dtype) == 0)
      wrong.push_back(type.dtype);
  }
  victim.tensor.convert(wrong[victim.draw.below(std::ssize(wrong))]);
  return old;
}

void set_extent(Case& call, std::initializer_list<const char*> tensors, int dim, int64_t extent) {
  for (const char* name : tensors) {
    if (!call.has(name)) continue;
    Integers shape = call.tensor(name).shape;
    shape[dim] = extent;
    call.tensor(name).reshape(shape);
  }
}

int64_t change_extent(Victim& victim, int64_t dim, int64_t least) {
  Integers shape = victim.tensor.shape;
  const int64_t old = shape[dim];
  const int64_t extent = victim.draw.pick({old + 1, old - 1, least, 2 * old + 3});
  shape[dim] = extent == old || extent < least ? old + 1 : extent;
  victim.tensor.reshape(shape);
  return old;
}

void TensorBreakers::on(const Target& target, const std::string& check,
                        std::function<Message(Victim&)> apply, ErrorKind kind) {
  breakers_.add(
      target.argument + "." + check,
      [target, prefix = prefix_, prepare = prepare_, apply = std::move(apply)](
          Case& call, Draw& draw) -> Message {
        if (prepare != nullptr) prepare(call);
        std::optional<Victim> victim = find_victim(target, call, draw);
        const Message message = victim ? apply(*victim) : std::nullopt;
        return message ? prefix + *message : message;
      },
      kind);
}

void TensorBreakers::contiguous(const Targets& targets) {
  for (const Target& target : targets) {
    on(target, "contiguous", [is_scalar = target.is_scalar](Victim& victim) -> Message {
      TensorData& tensor = victim.tensor;
      if (is_scalar) tensor.reshape({2});
      const int64_t dim = victim.draw.below(std::ssize(tensor.shape));
      if (tensor.count() == 0 || tensor.shape[dim] < 2) return std::nullopt;
      int64_t& stride = explicit_strides(tensor)[dim];
      stride = victim.draw.pick({2 * stride, stride + 1, 0});
      return victim.name + " must be contiguous";
    });
  }
}

void TensorBreakers::dtype(const Targets& targets) {
  for (const Target& target : targets) {
    on(target, "dtype", [](Victim& victim) {
      const DType wanted = change_dtype(victim);
      return fmt::format("{} must have dtype {}, got {}", victim.name, torch_name(wanted),
                         torch_name(victim.tensor.dtype));
    });
  }
}

void TensorBreakers::rank(const Targets& targets) {
  for (const Target& target : targets) {
    on(target, "rank", [](Victim& victim) {
      // The first extent stays, since earlier rules may read it.
      Integers shape = victim.tensor.shape;
      const int64_t wanted = std::ssize(shape);
      shape.resize(victim.draw.pick({wanted + 1, wanted - 1,
                                     (wanted + victim.draw.between(1, kMaxRank)) % (kMaxRank + 1)}),
                   1);
      victim.tensor.reshape(shape);
      return fmt::format("{} must be {}-D, got shape {}", victim.name, wanted, python_tuple(shape));
    });
  }
}

void TensorBreakers::length(const Targets& targets) {
  for (const Target& target : targets) {
    on(target, "length", [](Victim& victim) {
      const int64_t wanted = change_extent(victim);
      return fmt::format("{} length must be {}, got {}", victim.name, wanted,
                         victim.tensor.length());
    });
  }
}

void TensorBreakers::shape(const Targets& targets) {
  for (const Target& target : targets) {
    on(target, "shape", [](Victim& victim) {
      const Integers wanted = victim.tensor.shape;
      Integers shape = wanted;
      int64_t& extent = shape[victim.draw.below(std::ssize(shape))];
      if (victim.draw.one_in(3)) {
        shape.resize(victim.draw.pick({std::ssize(shape) + 1, std::ssize(shape) - 1, 0}), 1);
      } else {
        extent += extent > 0 ? victim.draw.pick({1, -1}) : 1;
      }
      victim.tensor.reshape(shape);
      return fmt::format("{} must have shape {}, got {}", victim.name, python_tuple(wanted),
                         python_tuple(shape));
    });
  }
}

void TensorBreakers::on_host(const Targets& targets) {
  for (const Target& target : targets) {
    on(target, "on_host", [](Victim& victim) {
      victim.tensor.on_host = false;
      return victim.name + " must be a host tensor, got one on cuda:0";
    });
  }
}

void TensorBreakers::device(const Targets& targets, const Target& first) {
  for (const Target& target : targets) {
    on(target, "device", [first = first.label](Victim& victim) {
      victim.tensor.on_host = true;
      return fmt::format("{} must be on {}'s device cuda:0, got cpu", victim.name, first);
    });
  }
}

void TensorBreakers::aligned(const Target& target, int64_t bytes) {
  on(target, "alignment", [bytes](Victim& victim) {
    const int64_t wanted = bytes != 0 ? bytes : element_bytes(victim.tensor.dtype);
    victim.tensor.byte_offset = victim.draw.between(1, wanted - 1);
    return fmt::format("{} must have a non-null address that is a multiple of {} bytes",
                       victim.name, wanted);
  });
}

void TensorBreakers::self_overlap(const Target& target) {
  on(target, "self_overlap", [](Victim& victim) -> Message {
    TensorData& tensor = victim.tensor;
    const int64_t dim = victim.draw.below(std::ssize(tensor.shape));
    if (tensor.count() == 0 || tensor.shape[dim] < 2) return std::nullopt;
    explicit_strides(tensor)[dim] = 0;
    return fmt::format("{} must not overlap itself, {}", victim.name, layout_text(tensor));
  });
}

void TensorBreakers::negative_layout(const Target& target) {
  on(target, "negative_layout", [target](Victim& victim) -> Message {
    TensorData& tensor = victim.tensor;
    if (target.is_scalar) tensor.reshape({1});
    // A contiguous tensor can have a negative stride only along a dimension with at most one
    // element.
    if (!target.any_strides && tensor.shape.size() == 2) {
      tensor.reshape({victim.draw.pick({0, -1}), tensor.shape[1]});
    } else if (!target.any_strides && tensor.length() > 1) {
      return std::nullopt;
    }
    if (tensor.length() >= 0) {
      Integers& strides = explicit_strides(tensor);
      (target.has_contiguous_rows ? strides.front() : strides.back()) = victim.draw.pick({-1, -3});
      tensor.offset = -tensor.span().begin / element_bytes(tensor.dtype);
    }
    return fmt::format("{} must have no negative extent or stride, {}", victim.name,
                       layout_text(tensor));
  });
}

void TensorBreakers::overlap(const Target& output, const Targets& others) {
  on(output, "overlap", [others](Victim& victim) -> Message {
    const std::optional<Victim> other =
        find_victim(others[victim.draw.below(std::ssize(others))], victim.call, victim.draw);
    if (!other || other->tensor.count() == 0 || victim.tensor.count() == 0) return std::nullopt;
    for (TensorData* tensor : {&victim.tensor, &other->tensor}) {
      tensor->strides.reset();
      tensor->storage = "overlapping";
    }
    // One tensor starts inside the other, at its first or its last bytes. A multiple of 16
    // satisfies every alignment rule.
    const bool output_is_later = victim.draw.one_in(2);
    const TensorData& earlier = output_is_later ? other->tensor : victim.tensor;
    (output_is_later ? victim.tensor : other->tensor).byte_offset =
        victim.draw.pick({0, (std::ssize(earlier.bytes) - 1) / 16 * 16});
    return fmt::format("{} must not overlap {}", victim.name, other->name);
  });
}

void TensorBreakers::safe_to_launch(Operands operands) {
  if (operands.has_status) {
    const Target status{std::string(kStatus)};
    dtype({status});
    rank({status});
    length({status});
    device({status}, operands.first);
    operands.outputs.push_back(status);
  }
  on(operands.first, "on_gpu", [](Victim& victim) {
    for (auto& [name, value] : victim.call.args) {
      if (auto* tensor = std::get_if<TensorData>(&value)) tensor->on_host = true;
    }
    return "tensors must be on a CUDA device, got cpu";
  });
  safe_views(operands);
}

void TensorBreakers::safe_views(const Operands& operands) {
  Targets seen = operands.inputs;
  for (const Target& output : operands.outputs) {
    if (!seen.empty()) overlap(output, seen);
    seen.push_back(output);
  }
  for (const Target& target : seen) {
    negative_layout(target);
    if (std::ranges::count(operands.aligned_already, target.argument) == 0) aligned(target);
  }
}

}  // namespace kvassay::harness
