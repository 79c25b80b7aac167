#include "ops/canary/canary_breakers.h"

#include <fmt/format.h>

#include "harness/generation/views.h"
#include "ops/canary/canary_context.h"

namespace kvassay::ops {
namespace {

int64_t member(const Victim& victim, std::string_view name) {
  return victim.call.integer(source_key(victim.item, name));
}

int64_t set_member(Victim& victim, std::string_view name, std::initializer_list<int64_t> values) {
  victim.call.set(source_key(victim.item, name), victim.draw.pick(values));
  return member(victim, name);
}

void add_buffer_breakers(Breakers& breakers, const Target& buffer) {
  TensorBreakers(breakers, "canary_" + breakers.op() + ": ")
      .on(buffer, "slot_bytes", [](Victim& victim) {
        return fmt::format("slot_stride_bytes must hold at least 32 bytes per slot, got {}",
                           set_columns(victim, {31, 24, 1, 0}));
      });
  TensorBreakers tensors(breakers, "kv-canary: ");
  tensors.on(buffer, "slot_alignment", [](Victim& victim) {
    return fmt::format("canary_buf must have a multiple of 8 bytes per slot, got {}",
                       set_columns(victim, {33, 36, 63}));
  });
  tensors.aligned(buffer, 8);
}

void add_range_breakers(Breakers& breakers) {
  breakers.add("kernel_kind.range", [](Case& call, Draw& draw) {
    call.set("kernel_kind", draw.pick({12, -1, int64_t{1} << 32}));
    return fmt::format("kv-canary: kernel_kind must be in [0, 11], got {}",
                       call.integer("kernel_kind"));
  });
}

}  // namespace

int64_t set_columns(Victim& victim, std::initializer_list<int64_t> values) {
  victim.tensor.reshape({victim.tensor.shape[0], victim.draw.pick(values)});
  return victim.tensor.shape[1];
}

void add_source_breakers(Breakers& breakers, const Target& sources, int64_t unit) {
  TensorBreakers fields(breakers, "kv-canary: RealKvSource.");
  fields.on(sources, "page_size", [](Victim& victim) {
    return fmt::format("page_size must be >= 1, got {}",
                       set_member(victim, "page_size", {0, -1, -(int64_t{1} << 32) + 1}));
  });
  fields.on(sources, "num_bytes_per_token", [unit](Victim& victim) {
    return fmt::format(
        "num_bytes_per_token must be a positive multiple of {}, got {}", unit,
        set_member(victim, "num_bytes_per_token", {0, -16, unit / 2, 17, 5 * unit / 2}));
  });
  fields.on(sources, "read_bytes", [unit](Victim& victim) {
    const int64_t most = member(victim, "num_bytes_per_token");
    return fmt::format(
        "read_bytes must be a positive multiple of {} in (0, num_bytes_per_token={}], got {}", unit,
        most, set_member(victim, "read_bytes", {0, -16, unit / 2, most - 1, most + unit}));
  });
  fields.on(sources, "least_rank", [](Victim& victim) {
    victim.tensor.reshape(Integers(victim.draw.below(2), 32));
    return "tensor must be at least 2-D, got shape " + python_tuple(victim.tensor.shape);
  });
  fields.on(sources, "width", [unit](Victim& victim) -> Message {
    TensorData& tensor = victim.tensor;
    if (tensor.length() < 2 || element_bytes(tensor.dtype) == unit) return std::nullopt;
    const int64_t stride = explicit_strides(tensor)[0] += victim.draw.pick({1, -1});
    return fmt::format(
        "tensor row stride must be a multiple of {} bytes, got {} bytes (shape={}, strides=({}, "
        "1), dtype={})",
        unit, stride * element_bytes(tensor.dtype), python_tuple(tensor.shape), stride,
        torch_name(tensor.dtype));
  });
  fields.on(sources, "page_fit", [](Victim& victim) {
    const TensorData& tensor = victim.tensor;
    const int64_t row_bytes = tensor.shape[1] * element_bytes(tensor.dtype);
    const int64_t token_bytes = member(victim, "num_bytes_per_token");
    // The second value makes the page's size in bytes wrap around to 0.
    const int64_t page_size =
        set_member(victim, "page_size", {row_bytes / token_bytes + 1, int64_t{1} << 61});
    return fmt::format(
        "tensor row is {} bytes wide but page_size={} x num_bytes_per_token={} needs {} (shape={}, "
        "dtype={})",
        row_bytes, page_size, token_bytes, __int128_t{page_size} * token_bytes,
        python_tuple(tensor.shape), torch_name(tensor.dtype));
  });

  TensorBreakers tensors(breakers, "kv-canary: ");
  tensors.on(sources, "count", [](Victim& victim) {
    const int64_t count = victim.draw.pick({5, 6, 11});
    for (int64_t i = victim.call.item_count(kSources); i < count; ++i) {
      for (const char* name : {"tensor", "page_size", "num_bytes_per_token", "read_bytes"}) {
        victim.call.set(source_key(i, name), victim.call.args.at(source_key(0, name)));
      }
    }
    return fmt::format("at most 4 RealKvSource entries supported by the CUDA ABI, got {}", count);
  });
  tensors.on(sources, "contiguous", [](Victim& victim) -> Message {
    if (victim.tensor.length() < 1 || victim.tensor.shape[1] < 2) return std::nullopt;
    Integers& strides = explicit_strides(victim.tensor);
    strides[1] = victim.draw.pick({0, 2});
    return fmt::format("{} rows must be packed (stride(-1) == 1), got strides {}", victim.name,
                       python_tuple(strides));
  });
  tensors.on(sources, "rank", [](Victim& victim) {
    Integers shape = victim.tensor.shape;
    shape.resize(victim.draw.between(3, 4), 1);
    victim.tensor.reshape(shape);
    return fmt::format("{} (viewed as uint8) must be 2-D, got {}-D", victim.name, shape.size());
  });
  tensors.aligned(sources, unit);
  breakers.add("real_kv_hash_mode.range", [](Case& call, Draw& draw) {
    call.set("real_kv_hash_mode", draw.pick({3, -1, 256, int64_t{1} << 32}));
    return fmt::format(
        "kv-canary: real_kv_hash_mode must be none (0), partial (1) or all (2), got {}",
        call.integer("real_kv_hash_mode"));
  });
}

void add_canary_breakers(Breakers& breakers, const TensorBreakers::Targets& inputs,
                         bool writes_buffer) {
  TensorBreakers tensors(breakers, "kv-canary: ");
  const Target buffer{"canary_buf"};
  const Target sources{.argument = kSources, .is_list = true};
  const Target ring{"violation_ring"};
  const TensorBreakers::Targets counters{{.argument = "violation_write_index", .is_scalar = true},
                                         {.argument = "slot_run_counter", .is_scalar = true},
                                         {.argument = "kernel_run_counter", .is_scalar = true}};

  add_source_breakers(breakers, sources, 16);
  add_buffer_breakers(breakers, buffer);
  add_range_breakers(breakers);
  for (const TensorBreakers::Targets& targets : {{buffer, ring}, inputs, counters}) {
    tensors.contiguous(targets);
    tensors.dtype(targets);
    tensors.rank(targets);
  }
  tensors.length(counters);
  tensors.on(ring, "columns", [](Victim& victim) {
    return fmt::format("violation_ring must have 8 columns, got {}",
                       set_columns(victim, {7, 9, 0}));
  });
  for (const TensorBreakers::Targets& targets : {{ring, sources}, inputs, counters}) {
    tensors.device(targets, buffer);
  }

  TensorBreakers::Operands operands{
      .first = buffer, .inputs = inputs, .aligned_already = {buffer.argument, sources.argument}};
  (writes_buffer ? operands.outputs : operands.inputs).push_back(buffer);
  operands.inputs.push_back(sources);
  operands.outputs.push_back(ring);
  operands.outputs.insert(operands.outputs.end(), counters.begin(), counters.end());
  tensors.safe_to_launch(operands);
}

}  // namespace kvassay::ops
