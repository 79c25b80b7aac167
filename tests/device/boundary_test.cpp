// Both sides of each numeric limit, from random valid calls. A call just inside must run and be
// right.
#include <functional>

#include "core/ops/batch_limits.h"
#include "harness/files/case_file.h"
#include "harness/generation/tensors.h"
#include "harness/judging/run_case.h"
#include "harness/specs/limits_argument.h"
#include "optimized/ops.h"
#include "tests/device/on_device.h"

namespace kvassay::harness {
namespace {

struct Boundary {
  std::string rule;
  std::function<void(Case&, int64_t)> set;
  int64_t inside;
  int64_t outside;
};

void set_extent(Case& call, std::initializer_list<const char*> tensors, size_t dim,
                int64_t extent) {
  for (const char* name : tensors) {
    if (!call.has(name)) continue;
    Integers shape = call.tensor(name).shape;
    shape[dim] = extent;
    call.tensor(name).reshape(shape);
  }
}

auto integer(const char* name) {
  return [name](Case& call, int64_t value) { call.set(name, value); };
}

// Counts on from a tensor's extent.
auto integer_past(const char* name, const char* tensor, size_t dim) {
  return [=](Case& call, int64_t past) { call.set(name, call.tensor(tensor).shape[dim] + past); };
}

auto extent_past(const char* name, size_t dim, const char* other) {
  return [=](Case& call, int64_t past) {
    set_extent(call, {name}, dim, call.tensor(other).shape[dim] + past);
  };
}

auto scatter_batch(Limits limits) {
  return [limits](Case& call, int64_t size) {
    set_limits(call, limits);
    Integers offsets = call.tensor("offsets").integers();
    offsets.resize(size + 1, offsets.back());
    call.set("offsets", int64s(offsets));
    set_extent(call, {"req_pool_indices"}, 0, size);
  };
}

void set_write_capacity(Case& call, int64_t capacity) {
  set_extent(call, {"write_offsets", "out_write_offsets"}, 0, capacity + 1);
  set_extent(call, {"write_seed_slot_indices", "out_write_seed_slot_indices"}, 0, capacity);
}

auto plan_batch(Limits limits) {
  return [limits](Case& call, int64_t size) {
    set_limits(call, limits);
    set_extent(call,
               {"req_pool_indices", "prefix_lens", "extend_seq_lens",
                "req_to_verify_expected_tokens_valid_lens"},
               0, size);
    set_extent(call, {"out_verify_offsets_scratch"}, 0, size + 1);
    set_write_capacity(call, size);
  };
}

void set_spare_capacity(Case& call, int64_t spare) {
  plan_batch(Limits::kDefault)(call, 5);
  set_write_capacity(call, 5 + spare);
}

void set_scratch(Case& call, int64_t length) {
  set_limits(call, Limits::kSglang);
  set_extent(call, {"out_verify_offsets_scratch"}, 0, length);
}

void set_sources(Case& call, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    call.set(item_key("real_kv_sources", i, "tensor"),
             TensorData::filled(DType::kUint8, {call.tensor("canary_buf").length(), 16}, i));
    call.set(item_key("real_kv_sources", i, "page_size"), int64_t{1});
    for (const char* size : {"num_bytes_per_token", "read_bytes"})
      call.set(item_key("real_kv_sources", i, size), int64_t{16});
  }
}

auto source_member(const char* member) {
  return [member](Case& call, int64_t value) {
    set_sources(call, 1);
    call.set(item_key("real_kv_sources", 0, member), value);
  };
}

std::vector<Boundary> boundaries() {
  const auto head_size = [](Case& call, int64_t size) { set_extent(call, {"q", "k"}, 2, size); };
  const auto value_size = [](Case& call, int64_t size) { set_extent(call, {"v", "out"}, 2, size); };
  std::vector<Boundary> all{
      {"scatter_req_token_ids.req_pool_indices.sglang_batch_limit", scatter_batch(Limits::kSglang),
       511, 512},
      {"scatter_req_token_ids.req_pool_indices.batch_limit", scatter_batch(Limits::kDefault),
       1 << 20, (1 << 20) + 1},
      {"verify_plan_allocate.verify_capacity.positive", integer("verify_capacity"), 1, 0},
      {"write_plan_allocate.write_req_capacity.positive", integer("write_req_capacity"), 1, 0},
      {"plan.req_pool_indices.sglang_batch_limit", plan_batch(Limits::kSglang), 4096, 4097},
      {"plan.req_pool_indices.batch_limit", plan_batch(Limits::kDefault), 1 << 20, (1 << 20) + 1},
      {"plan.write_seed_slot_indices.capacity", set_spare_capacity, 0, -1},
      {"plan_offsets.req_pool_indices.sglang_batch_range", plan_batch(Limits::kSglang), 4096, 4097},
      {"plan_offsets.out_write_seed_slot_indices.capacity", set_spare_capacity, 0, -1},
      {"plan_offsets.verify_capacity.negative", integer("verify_capacity"), 0, -1},
      {"plan_offsets.out_verify_offsets_scratch.least_length", set_scratch, 4097, 4096},
      {"topk_capture.layer_id.range", integer("layer_id"), 0, -1},
      {"topk_capture.layer_id.range", integer_past("layer_id", "device_buffer", 1), -1, 0},
      {"topk_capture.topk_indices.batch", extent_past("topk_indices", 0, "device_buffer"), 0, 1},
      {"topk_commit.out_cache_loc.batch", extent_past("out_cache_loc", 0, "device_buffer"), 0, 1},
      {"topk_commit.host_buffer.width", extent_past("host_buffer", 2, "device_buffer"), 0, 1},
      {"topk_get.req_pool_idx.range", integer_past("req_pool_idx", "req_to_token", 0), -1, 0},
      {"topk_get.start_len.negative", integer("start_len"), 0, -1},
      {"verify_layout.padded_bs.batch_limit", integer("padded_bs"), 1 << 20, (1 << 20) + 1},
      {"attention_varlen.q.head_size", head_size, 1, 0},
      {"attention_varlen.q.head_size", head_size, 576, 577},
      {"attention_varlen.v.head_size", value_size, 1, 0},
      {"attention_varlen.v.head_size", value_size, 576, 577}};
  for (const std::string op : {"write", "verify"}) {
    const auto slot_bytes = [](Case& call, int64_t bytes) {
      set_extent(call, {"canary_buf"}, 1, bytes);
    };
    all.insert(all.end(),
               {{op + ".kernel_kind.range", integer("kernel_kind"), 0, -1},
                {op + ".kernel_kind.range", integer("kernel_kind"), 11, 12},
                {op + ".canary_buf.slot_bytes", slot_bytes, 32, 31},
                {op + ".real_kv_sources.count", set_sources, 4, 5},
                {op + ".real_kv_sources.page_size", source_member("page_size"), 1, 0},
                {op + ".real_kv_sources.page_fit", source_member("page_size"), 1, 2},
                {op + ".real_kv_sources.read_bytes", source_member("read_bytes"), 16, 32}});
  }
  return all;
}

class Boundaries : public testing::OnDevice {};

TEST_F(Boundaries, ACallJustInsideRunsAndOneJustOutsideIsRefused) {
  for (const Boundary& boundary : boundaries()) {
    const Op& op = *find_op(boundary.rule.substr(0, boundary.rule.find('.')));
    for (uint64_t seed = 0; seed < (boundary.inside > 5000 ? 1 : 5); ++seed) {
      Draw draw(seed << 20, Scale::kTiny);
      Case valid = op.generate(draw);
      // The result's shape follows the arguments, and with no slot of -1 any range of them can be
      // read.
      valid.erase("topk");
      if (op.name() == "topk_get")
        valid.set("req_to_token",
                  TensorData::filled(DType::kInt32, valid.tensor("req_to_token").shape));
      for (const int64_t value : {boundary.inside, boundary.outside}) {
        Case call = valid;
        boundary.set(call, value);
        const Verdict verdict = run_case(call, *backend);
        EXPECT_EQ(verdict.status, Verdict::Status::kPassed)
            << verdict.fault.what << show_case(call);
        EXPECT_EQ(verdict.rule, value == boundary.inside ? "" : boundary.rule) << value;
      }
    }
  }
}

TEST_F(Boundaries, TheGuardAsksForAWorkspaceOnlyForAStepThatItTakes) {
  const auto bytes_for = [](int64_t requests, int64_t tokens) {
    GuardStepArgs args;
    args.batch.req_pool_indices = Tensor::contiguous(nullptr, DType::kInt64, {requests});
    args.input_ids = Tensor::contiguous(nullptr, DType::kInt64, {tokens});
    return workspace_bytes(args);
  };
  EXPECT_GT(bytes_for(0, 0), 0);
  EXPECT_GT(bytes_for(kMaxBatch, kInt32Max), bytes_for(kMaxBatch, 0));
  for (const int64_t far : {int64_t{-1}, int64_t{1} << 32}) {
    EXPECT_EQ(bytes_for(far, 0), 0);
    EXPECT_EQ(bytes_for(0, far), 0);
  }
  EXPECT_EQ(bytes_for(kMaxBatch + 1, 0), 0);
  EXPECT_EQ(bytes_for(0, kInt32Max + 1), 0);
}

}  // namespace
}  // namespace kvassay::harness
