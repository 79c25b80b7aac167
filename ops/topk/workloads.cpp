#include "ops/topk/workloads.h"

#include <fmt/format.h>

#include "harness/generation/tensors.h"
#include "ops/common/workload_parts.h"

namespace kvassay::ops {
namespace {

constexpr int64_t kExperts = 256;
constexpr int64_t kTopkSlots = 1 << 18;  // It grows for a workload that needs more.

// Adds a host buffer to the call, and returns `count` of its slots in random order.
Integers add_host_buffer(Case& call, int64_t count, const TopkModel& model, Draw& draw) {
  const int64_t rows = capacity_for(count, kTopkSlots);
  Integers slots = draw.permutation(rows);
  slots.resize(count);
  call.set("host_buffer",
           on_host(pool_with(DType::kInt32, {rows, model.layers, model.k}, slots, draw)));
  return slots;
}

// How many times as fast as SGLang's code ours is meant to be.
double target_of(const std::string& name) {
  static const ByName<double> targets{
      {"topk_commit/256", 6},
      {"topk_commit/16384", 6},
      {"topk_get/1024", 1.5},
      {"topk_get/32768", 3},
  };
  const auto found = targets.find(name);
  return found != targets.end() ? found->second : kNoSlower;
}

}  // namespace

Case capture_case(int64_t tokens, const TopkModel& model) {
  Draw draw = fixed_draw();
  Case call{.op = "topk_capture"};
  call.set("device_buffer", zeros(DType::kInt32, {tokens, model.layers, model.kd}));
  call.set("layer_id", model.layers / 2);
  call.set("topk_indices", random_below(DType::kInt32, {tokens, model.kd}, kExperts, draw));
  return call;
}

Case commit_case(int64_t tokens, const TopkModel& model) {
  Draw draw = fixed_draw();
  Case call{.op = "topk_commit"};
  call.set("device_buffer",
           random_below(DType::kInt32, {tokens, model.layers, model.kd}, kExperts, draw));
  call.set("out_cache_loc", int64s(add_host_buffer(call, tokens, model, draw)));
  return call;
}

Case get_case(int64_t seqlen, const TopkModel& model) {
  Draw draw = fixed_draw();
  Case call{.op = "topk_get"};
  TensorData table = TensorData::list(DType::kInt32, add_host_buffer(call, seqlen, model, draw));
  table.reshape({1, seqlen});
  call.set("req_to_token", std::move(table));
  call.set("req_pool_idx", int64_t{0});
  call.set("seqlen", seqlen);
  return call;
}

std::vector<Workload> topk_workloads() {
  std::vector<Workload> workloads;
  const auto add_topk = [&](const std::string& op, decltype(&get_case) build,
                            const Integers& sizes) {
    const auto add = [&](const std::string& name, int64_t size, TopkModel model) {
      workloads.push_back({name, op, [=] { return build(size, model); }, target_of(name)});
    };
    for (const int64_t size : sizes) add(fmt::format("{}/{}", op, size), size, {});
    add(op + "/4096-odd", 4096, {27, 6, 6});
  };
  add_topk("topk_capture", capture_case, {256, 16384});
  add_topk("topk_commit", commit_case, {256, 16384, 163840});
  add_topk("topk_get", get_case, {1024, 32768, 327680});
  return workloads;
}

}  // namespace kvassay::ops
