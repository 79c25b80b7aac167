#include "ops/canary/canary_context.h"

#include <algorithm>
#include <numeric>

#include "core/arithmetic.h"
#include "harness/generation/tensors.h"

namespace kvassay::ops {
namespace {

void generate_source(Case& call, int64_t index, int64_t slots, int64_t budget, Draw& draw) {
  const int64_t unit = call.op == "guard_step" && draw.one_in(4) ? 8 : 16;
  const int64_t page_size = draw.size("page_size", draw.pick({1, 1, 1, 2, 3, 16}));
  const int64_t pages = (slots + page_size - 1) / page_size + draw.pick({0, 0, 1});
  const int64_t most_units =
      std::min<int64_t>(budget / unit / std::max<int64_t>(pages * page_size, 1), 160);
  const auto fitted = [&](std::string_view name, int64_t wanted) {
    return std::max<int64_t>(draw.size(name, unit * wanted) / unit, 1);
  };
  const int64_t units =
      fitted("num_bytes_per_token", std::max<int64_t>(draw.extent(most_units), 1));
  const int64_t read_units =
      fitted("read_bytes", draw.pick({units, units, draw.between(1, units)}));
  const int64_t row_bytes = unit * (page_size * units + draw.pick({0, 0, 0, 1, 3}));
  const auto dtype = draw.pick<DType>(
      {DType::kUint8, DType::kUint8, DType::kBfloat16, DType::kFloat32, DType::kInt64});

  TensorData tensor = random_bytes(dtype, {pages, row_bytes / element_bytes(dtype)}, draw);
  if (draw.one_in(5))
    tensor.strides = {(row_bytes + unit * draw.pick({1, 2, 9})) / element_bytes(dtype), 1};
  call.set(source_key(index, "tensor"), std::move(tensor));
  call.set(source_key(index, "page_size"), page_size);
  call.set(source_key(index, "num_bytes_per_token"), unit * units);
  call.set(source_key(index, "read_bytes"), unit * read_units);
}

void generate_report(Case& call, int64_t slots, Draw& draw) {
  const int64_t rows = draw.pick({draw.extent(8), draw.extent(std::min<int64_t>(2 * slots, 4096))});
  const int64_t count = draw.pick(
      {0, 0, 0, 0, draw.extent(rows), draw.extent(rows), rows + 1, kInt32Max - draw.extent(slots)});
  call.set("kernel_kind", draw.below(12));
  call.set("violation_ring", unwritten(DType::kInt64, {rows, 8}));
  call.set("violation_write_index", TensorData::single(DType::kInt32, count));
  for (const char* counter : {"slot_run_counter", "kernel_run_counter"}) {
    call.set(counter,
             TensorData::single(DType::kInt64, draw.pick({0, 0, 41, 0xFFFF'FFFF, -1, kInt64Max})));
  }
}

Case without_source(Case call, int64_t source) {
  const int64_t last = call.item_count(kSources) - 1;
  for (const char* member : {"tensor", "page_size", "num_bytes_per_token", "read_bytes"}) {
    for (int64_t i = source; i < last; ++i)
      call.set(source_key(i, member), call.args.at(source_key(i + 1, member)));
    call.erase(source_key(last, member));
  }
  return call;
}

// Replaces a source with a plain uint8 tensor that holds only each slot's hashed bytes.
Case with_plain_source(Case call, int64_t source) {
  const TensorData& old = call.tensor(source_key(source, "tensor"));
  const int64_t page_size = call.integer(source_key(source, "page_size"));
  const int64_t slot_bytes = call.integer(source_key(source, "num_bytes_per_token"));
  const int64_t read_bytes = call.integer(source_key(source, "read_bytes"));
  const int64_t page_bytes = old.row_count() * element_bytes(old.dtype);
  const bool is_sound = old.shape.size() == 2 && !old.rows && page_size > 0 && read_bytes > 0 &&
                        read_bytes <= slot_bytes &&
                        saturating_multiply(page_size, slot_bytes) <= page_bytes;
  if (!is_sound) return call;

  TensorData plain = TensorData::filled(DType::kUint8, {old.length() * page_size, read_bytes});
  for (int64_t slot = 0; slot < plain.length(); ++slot) {
    std::copy_n(&old.bytes[slot / page_size * page_bytes + slot % page_size * slot_bytes],
                read_bytes, plain.at(slot * read_bytes));
  }
  call.set(source_key(source, "tensor"), plain);
  call.set(source_key(source, "page_size"), int64_t{1});
  call.set(source_key(source, "num_bytes_per_token"), read_bytes);
  return call;
}

}  // namespace

void generate_context(Case& call, int64_t slots, Draw& draw) {
  call.set("canary_buf",
           random_bytes(DType::kUint8, {slots, draw.pick({32, 32, 40, 48, 64})}, draw));
  generate_report(call, slots, draw);
  generate_sources(call, slots, draw);
}

void generate_sources(Case& call, int64_t slots, Draw& draw) {
  const int64_t sources = draw.size(kSources, draw.pick({0, 1, 1, 1, 1, 2, 2, 3, 4}));
  const int64_t budget = draw.at_scale({1 << 10, 16 << 10, 64 << 10, 256 << 10, 32 << 20});
  call.set("real_kv_hash_mode", draw.pick({0, 1, 2, 2}));
  for (int64_t i = 0; i < sources; ++i) generate_source(call, i, slots, budget / sources, draw);
}

std::vector<RealKvSource> view_sources(const Case& call) {
  std::vector<RealKvSource> sources;
  for (int64_t i = 0, count = call.item_count(kSources); i < count; ++i) {
    sources.push_back({call.tensor(source_key(i, "tensor")).view_of_values(),
                       call.integer(source_key(i, "page_size")),
                       call.integer(source_key(i, "num_bytes_per_token")),
                       call.integer(source_key(i, "read_bytes"))});
  }
  return sources;
}

CanaryContext view_context(Case& call) {
  return {.canary_buf = call.tensor("canary_buf").view_of_values(),
          .real_kv_sources = view_sources(call),
          .real_kv_hash_mode = static_cast<RealKvHashMode>(call.integer("real_kv_hash_mode"))};
}

int64_t& slot_word(const Tensor& buffer, int64_t slot, int64_t word) {
  return buffer.as<int64_t>()[slot * (buffer.shape[1] / 8) + word];
}

Work slot_work(const Case& call) {
  constexpr int64_t kSectorBytes = 32;  // The smallest unit in which a GPU reads memory.
  const auto mode = static_cast<RealKvHashMode>(call.integer("real_kv_hash_mode"));
  Work work{.device_bytes = kCanarySlotBytes};
  for (int64_t i = 0; mode != RealKvHashMode::kNone && i < call.item_count(kSources); ++i) {
    const int64_t bytes =
        mode == RealKvHashMode::kAll ? call.integer(source_key(i, "read_bytes")) : 16;
    work.device_bytes += std::max(bytes, kSectorBytes);
    work.serial_mixes = std::max(work.serial_mixes, bytes / 8);
  }
  return work;
}

void corrupt_context(Case& call, Draw& draw) {
  const int64_t sources = call.item_count(kSources);
  if (draw.one_in(4)) {
    call.tensor("violation_write_index").set(0, draw.pick({-1, -2, -kInt32Max - 1}));
  } else if (sources > 0 && draw.one_in(2)) {
    drop_rows(call.tensor(source_key(draw.below(sources), "tensor")), draw);
  } else {
    drop_rows(call.tensor("canary_buf"), draw);
  }
}

int64_t move_slots_far(Case& call, std::span<const char* const> buffers, int64_t address_space,
                       Draw& draw) {
  const std::vector<RealKvSource> sources = view_sources(call);
  int64_t widest = call.tensor(buffers[0]).shape[1];
  int64_t total = widest * std::ssize(buffers);
  int64_t whole_pages = 1;
  for (const RealKvSource& source : sources) {
    const int64_t bytes =
        source.tensor.shape[1] * element_bytes(source.tensor.dtype) / source.page_size;
    widest = std::max(widest, bytes);
    total += bytes + 1;
    whole_pages = std::lcm(whole_pages, source.page_size);
  }
  int64_t shift = draw_shift(widest, total, address_space, draw);
  if (shift == 0) return 0;
  shift += whole_pages - shift % whole_pages;

  for (const char* name : buffers) shift_rows(call.tensor(name), shift);
  for (int64_t i = 0; i < std::ssize(sources); ++i) {
    TensorData& tensor = call.tensor(source_key(i, "tensor"));
    tensor.strides.reset();
    shift_rows(tensor, shift / sources[i].page_size);
  }
  return shift;
}

void move_context_far(Case& call, std::initializer_list<const char*> index_tensors,
                      int64_t least_slot, int64_t address_space, Draw& draw) {
  const int64_t shift = move_slots_far(call, std::array{"canary_buf"}, address_space, draw);
  for (const char* name : index_tensors) shift_indices(call.tensor(name), least_slot, shift);
}

std::vector<Dimension> with_context_dimensions(const Case& call, std::vector<Dimension> dimensions,
                                               const std::vector<std::string>& index_tensors) {
  return with_source_dimensions(
      call, std::move(dimensions), {.axes = {{"canary_buf"}}, .places = index_tensors},
      {{.axes = {{"canary_buf", 1}}, .step = 8},
       {.axes = {{"violation_ring"}}, .places = {"violation_write_index"}}});
}

std::vector<Dimension> with_source_dimensions(const Case& call, std::vector<Dimension> dimensions,
                                              Dimension slots, std::vector<Dimension> others) {
  for (int64_t i = 0, count = call.item_count(kSources); i < count; ++i) {
    const std::string tensor = source_key(i, "tensor");
    if (call.integer(source_key(i, "page_size")) == 1) slots.axes.push_back({tensor});
    others.push_back({.axes = {{tensor}}});
    others.push_back({.axes = {{tensor, 1}},
                      .places = {source_key(i, "num_bytes_per_token"), source_key(i, "read_bytes")},
                      .step = 16});
  }
  dimensions.push_back(std::move(slots));
  dimensions.insert(dimensions.end(), others.begin(), others.end());
  return dimensions;
}

std::vector<Case> with_simpler_sources(const Case& call) {
  std::vector<Case> calls;
  for (int64_t i = 0, count = call.item_count(kSources); i < count; ++i) {
    calls.push_back(without_source(call, i));
    calls.push_back(with_plain_source(call, i));
  }
  return calls;
}

}  // namespace kvassay::ops
