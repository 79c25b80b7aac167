#include "harness/ops/canary_context.h"

#include <algorithm>
#include <numeric>

#include "core/arithmetic.h"
#include "harness/generation/tensors.h"

namespace kvassay::harness {
namespace {

void generate_source(Case& call, int64_t index, int64_t slots, int64_t budget, Draw& draw) {
  constexpr int64_t kUnit = 16;
  const int64_t page_size = draw.pick({1, 1, 1, 2, 3, 16});
  const int64_t pages = (slots + page_size - 1) / page_size + draw.pick({0, 0, 1});
  const int64_t most_units =
      std::min<int64_t>(budget / kUnit / std::max<int64_t>(pages * page_size, 1), 160);
  const int64_t units = std::max<int64_t>(draw.extent(most_units), 1);
  const int64_t read_units = draw.pick({units, units, draw.between(1, units)});
  const int64_t row_bytes = kUnit * (page_size * units + draw.pick({0, 0, 0, 1, 3}));
  const auto dtype = draw.pick<DType>(
      {DType::kUint8, DType::kUint8, DType::kBfloat16, DType::kFloat32, DType::kInt64});

  call.set(source_key(index, "tensor"),
           random_bytes(dtype, {pages, row_bytes / element_bytes(dtype)}, draw));
  call.set(source_key(index, "page_size"), page_size);
  call.set(source_key(index, "num_bytes_per_token"), kUnit * units);
  call.set(source_key(index, "read_bytes"), kUnit * read_units);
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

}  // namespace

void generate_context(Case& call, int64_t slots, Draw& draw) {
  call.set("canary_buf",
           random_bytes(DType::kUint8, {slots, draw.pick({32, 32, 40, 48, 64})}, draw));
  generate_report(call, slots, draw);

  const int64_t sources = draw.pick({0, 1, 1, 1, 1, 2, 2, 3, 4});
  const int64_t budget = draw.limit({1 << 10, 16 << 10, 64 << 10, 256 << 10, 32 << 20});
  call.set("real_kv_hash_mode", draw.pick({0, 1, 2, 2}));
  for (int64_t i = 0; i < sources; ++i) generate_source(call, i, slots, budget / sources, draw);
}

CanaryContext view_context(Case& call) {
  CanaryContext context{
      .canary_buf = call.tensor("canary_buf").view_of_values(),
      .real_kv_hash_mode = static_cast<RealKvHashMode>(call.integer("real_kv_hash_mode"))};
  for (int64_t i = 0, count = call.item_count(kSources); i < count; ++i) {
    context.real_kv_sources.push_back({call.tensor(source_key(i, "tensor")).view_of_values(),
                                       call.integer(source_key(i, "page_size")),
                                       call.integer(source_key(i, "num_bytes_per_token")),
                                       call.integer(source_key(i, "read_bytes"))});
  }
  return context;
}

int64_t& slot_word(const Tensor& buffer, int64_t slot, int64_t word) {
  return buffer.as<int64_t>()[slot * (buffer.shape[1] / 8) + word];
}

void spoil_context(Case& call, Draw& draw) {
  const int64_t sources = call.item_count(kSources);
  if (draw.one_in(4)) {
    call.tensor("violation_write_index").set(0, draw.pick({-1, -2, -kInt32Max - 1}));
  } else if (sources > 0 && draw.one_in(2)) {
    drop_rows(call.tensor(source_key(draw.below(sources), "tensor")), draw);
  } else {
    drop_rows(call.tensor("canary_buf"), draw);
  }
}

void spread_context(Case& call, std::initializer_list<const char*> index_tensors,
                    int64_t least_slot, int64_t address_space, Draw& draw) {
  const CanaryContext context = view_context(call);
  int64_t widest = context.canary_buf.shape[1];
  int64_t total = widest;
  int64_t whole_pages = 1;
  for (const RealKvSource& source : context.real_kv_sources) {
    const int64_t bytes =
        source.tensor.shape[1] * element_bytes(source.tensor.dtype) / source.page_size;
    widest = std::max(widest, bytes);
    total += bytes + 1;
    whole_pages = std::lcm(whole_pages, source.page_size);
  }
  int64_t shift = draw_shift(widest, total, address_space, draw);
  if (shift == 0) return;
  shift += whole_pages - shift % whole_pages;

  shift_rows(call.tensor("canary_buf"), shift);
  for (int64_t i = 0; i < std::ssize(context.real_kv_sources); ++i) {
    shift_rows(call.tensor(source_key(i, "tensor")), shift / context.real_kv_sources[i].page_size);
  }
  for (const char* name : index_tensors) shift_indices(call.tensor(name), least_slot, shift);
}

}  // namespace kvassay::harness
