#include "bench/workloads.h"

#include <fmt/format.h>

#include <array>
#include <stdexcept>

#include "bench/name_filter.h"
#include "bench/results.h"
#include "ops/attention/workloads.h"
#include "ops/canary/workloads.h"

namespace kvassay::bench {
namespace {

using harness::Integers;
using enum RealKvHashMode;

enum class Mask : uint8_t { kFull, kCausal };

constexpr double kNoSlower = 1 / 1.05;

double target_of(const std::string& name) {
  static const harness::ByName<double> targets{
      {"scatter/8x512", 5},
      {"scatter/256x4096", 35},
      {"scatter/511x8192", 40},
      {"plan/decode-small", 3.5},
      {"plan/decode", 1.8},
      {"plan/decode-swa", 3},
      {"verify/decode/none", 1.7},
      {"verify/decode/partial", 1.6},
      {"verify/decode/all", 1.6},
      {"verify/decode-small/all", 2.5},
      {"write/decode/none", 1.1},
      {"write/decode/all", 1.4},
      {"write/prefill/none", 2.4},
      {"write/prefill/all", 160},
      {"write/prefill-chunked/all", 150},
      {"step/decode-small/none", 3.5},
      {"step/decode/none", 4},
      {"step/decode-long/all", 1.7},
      {"step/prefill/none", 4.5},
      {"step/prefill/all", 150},
      {"topk_commit/256", 6},
      {"topk_commit/16384", 6},
      {"topk_get/1024", 1.5},
      {"topk_get/32768", 3},
  };

  const auto found = targets.find(name);
  return found != targets.end() ? found->second : kNoSlower;
}

Integers ragged(int64_t count, int64_t least, int64_t span, int64_t step = 977) {
  Integers lengths;
  for (int64_t i = 0; i < count; ++i) lengths.push_back(least + step * i % span);
  return lengths;
}

std::vector<Batch> batches() {
  return {Batch::even("decode-small", 8, 1024, 1),
          Batch::even("decode", 256, 4096, 1),
          Batch::even("decode-long", 32, 32768, 1),
          Batch::even("decode-swa", 256, 4096, 1, 128),
          Batch::even("prefill", 1, 0, 16384),
          Batch::even("prefill-chunked", 8, 8192, 2048),
          {"ragged", ragged(100, 1, 4093), ragged(100, 1, 131), 0, {.slot_bytes = 1152}},
          {"speculative", ragged(64, 100, 2039), Integers(64, 5), 0, {2, 576, 16, 64}},
          {"crowd", ragged(2000, 1, 251), Integers(2000, 1), 0, {4, 256, 4}}};
}

class Catalogue {
 public:
  Catalogue() {
    add_scatter("8x512", Integers(8, 512));
    add_scatter("256x4096", Integers(256, 4096));
    add_scatter("511x8192", Integers(511, 8192));
    add_scatter("ragged", ragged(256, 1, 8191));
    add_scatter("short", ragged(511, 1, 61));
    add_scatter("511x81920", Integers(511, 81920));

    const Batch decode_x10 = Batch::even("decode-x10", 2560, 4096, 1);
    for (const Batch& batch : batches()) add_plan(batch);
    add_plan(decode_x10);
    add_all_batches("verify", verify_case);
    add_hashed("verify", verify_case, decode_x10, kNone);
    add_hashed("verify", verify_case, Batch::even("decode-small-x10", 80, 1024, 1), kAll);
    add_all_batches("write", write_case);
    add_hashed("write", write_case, Batch::even("decode-x10", 2560, 409, 1), kAll);
    add_hashed("write", write_case, Batch::even("prefill-x10", 1, 0, 163840), kNone);
    add_all_batches("step", step_case);
    add_hashed("step", step_case, decode_x10, kNone);

    add_topk("topk_capture", capture_case, {256, 16384});
    add_topk("topk_commit", commit_case, {256, 16384, 163840});
    add_topk("topk_get", get_case, {1024, 32768, 327680});

    constexpr const char* kFlash = "flash-attention";
    add_attention("long", {16384}, {16, 16, 128}, "cudnn", 1);
    add_attention("batch", Integers(8, 4096), {32, 8, 128}, "cudnn", 1);
    add_attention("ragged", ragged(32, 64, 4033), {32, 8, 128}, kFlash, 1.8);
    add_attention("short", ragged(512, 16, 241, 37), {16, 16, 64}, kFlash, 2);
    add_attention("batch-float16", Integers(8, 4096), {32, 8, 128, DType::kFloat16}, "cudnn",
                  kNoSlower);
    add_attention("batch-64", Integers(8, 4096), {32, 8, 64}, "cudnn", kNoSlower);
    add_attention("batch-256", Integers(4, 4096), {16, 4, 256}, "cudnn", kNoSlower);
    add_attention("ragged-odd", ragged(48, 30, 3001), {28, 4, 96}, kFlash, kNoSlower);
    add_attention("few-queries", Integers(128, 4), {32, 8, 128}, kFlash, kNoSlower,
                  ragged(128, 512, 4093));
    Integers queries(256, 1);
    Integers keys = ragged(256, 512, 4093);
    queries[0] = keys[0] = 8192;
    add_attention("mixed", queries, {32, 8, 128}, kFlash, kNoSlower, keys);
    add_serving_attention();
    add_merge("32768x32x128", 32768, 32, 128);
    add_merge("50000x12x72", 50000, 12, 72);
  }

  std::vector<Workload> workloads;

 private:
  void add(std::string_view op, const std::string& name, std::function<harness::Case()> build) {
    workloads.push_back({name, std::string(op), std::move(build), target_of(name)});
  }
  void add_scatter(const std::string& name, const Integers& lengths) {
    add("scatter_req_token_ids", "scatter/" + name, [=] { return scatter_case(lengths); });
  }
  void add_plan(const Batch& batch) {
    add("plan", "plan/" + batch.name, [=] { return plan_case(batch); });
  }
  void add_hashed(std::string_view op, decltype(&write_case) build, const Batch& batch,
                  RealKvHashMode mode) {
    constexpr std::array kModes{"none", "partial", "all"};
    add(op == "step" ? "guard_step" : op,
        fmt::format("{}/{}/{}", op, batch.name, kModes.at(static_cast<size_t>(mode))),
        [=] { return build(batch, mode); });
  }
  void add_all_batches(std::string_view op, decltype(&write_case) build) {
    for (const Batch& batch : batches()) {
      for (const RealKvHashMode mode : {kNone, kPartial, kAll}) add_hashed(op, build, batch, mode);
    }
  }
  // Without `keys`, each sequence has as many as it has queries.
  void add_one_attention(const std::string& name, Mask mask, const Integers& queries,
                         HeadShape shape, const Integers& keys = {},
                         std::string_view peer = kFastest, double target = 1) {
    const auto build = [=] {
      return attention_case(queries, keys.empty() ? queries : keys, shape, mask == Mask::kCausal);
    };
    workloads.push_back({"attention/" + name, "attention_varlen", build, target, attention_excerpts,
                         std::string(peer)});
  }
  void add_attention(const std::string& name, const Integers& queries, HeadShape shape,
                     const char* peer, double target, const Integers& keys = {}) {
    add_one_attention(name + "/full", Mask::kFull, queries, shape, keys, peer, target);
    add_one_attention(name + "/causal", Mask::kCausal, queries, shape, keys, peer, target);
  }
  // Each of these has only the mask that a model would give it.
  void add_serving_attention() {
    using enum Mask;
    constexpr HeadShape kUsual{32, 8, 128};
    constexpr HeadShape kOneOfEightCards{8, 1, 128};
    add_one_attention("prefill-1x512", kCausal, {512}, kUsual);
    add_one_attention("prefill-1x2000", kCausal, {2000}, kUsual);
    add_one_attention("prefill-3x6000-gqa7", kCausal, Integers(3, 6000), {28, 4, 128});
    add_one_attention("prefill-tp8-1x8192", kCausal, {8192}, kOneOfEightCards);
    add_one_attention("chunk-512-on-64k", kCausal, {512}, kOneOfEightCards, {65536});
    add_one_attention("mla-prefill-2x4096", kCausal, Integers(2, 4096),
                      {.heads = 16, .kv_heads = 16, .size = 192, .value_size = 128});
    add_one_attention("video-1x32760", kFull, {32760}, {12, 12, 128});
    add_one_attention("cross-32760-on-512", kFull, {32760}, {12, 12, 128}, {512});
    add_one_attention("vit-64x1025-72", kFull, Integers(64, 1025), {16, 16, 72});

    const auto add_decode = [&](const std::string& name, const Integers& keys, HeadShape shape) {
      add_one_attention("decode-" + name, kFull, Integers(keys.size(), 1), shape, keys);
    };
    add_decode("1x128k", {131072}, kUsual);
    add_decode("4x32k", Integers(4, 32768), kUsual);
    add_decode("64x4k", Integers(64, 4096), kUsual);
    add_decode("tp8-16x8k", Integers(16, 8192), kOneOfEightCards);
    Integers skewed(64, 500);
    skewed.front() = 100'000;
    add_decode("skewed", skewed, kUsual);
  }
  void add_merge(const std::string& name, int64_t tokens, int64_t heads, int64_t size) {
    workloads.push_back({"merge/" + name, "attention_merge",
                         [=] { return merge_case(tokens, heads, size); }, 0.8, merge_excerpts,
                         std::string(kFloor)});
  }
  void add_topk(std::string_view op, decltype(&get_case) build, const Integers& sizes) {
    for (const int64_t size : sizes)
      add(op, fmt::format("{}/{}", op, size), [=] { return build(size, {}); });
    add(op, fmt::format("{}/4096-odd", op), [=] { return build(4096, {27, 6, 6}); });
  }
};

}  // namespace

std::vector<Workload> find_workloads(const std::string& filter) {
  const NameFilter names(filter);
  std::vector<Workload> workloads = Catalogue().workloads;
  std::erase_if(workloads, [&](const Workload& workload) { return !names.matches(workload.name); });
  if (workloads.empty()) {
    throw std::invalid_argument(
        fmt::format("no workload matches '{}'; `kvassay bench --list` names them", filter));
  }
  return workloads;
}

}  // namespace kvassay::bench
