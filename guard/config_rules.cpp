#include <algorithm>

#include "core/message.h"
#include "core/ops/batch_limits.h"
#include "core/ops/guard_step.h"
#include "core/ops/source_rules.h"
#include "guard/rules.h"

namespace kvassay::guard {
namespace {

constexpr int64_t kMostRingRows = 1 << 20;
constexpr int64_t kMostSlots = int64_t{1} << 40;
constexpr int64_t kMostTokenOffset = 64;
constexpr int64_t kPartialBytes = 16;

void require(bool holds, const std::string& name, const std::string& message) {
  if (!holds) refuse(name, "kv-canary: " + message);
}

// `label` is SGLang's name for it.
void require_positive(const std::string& name, const std::string& label, int64_t value,
                      int64_t most = kInt64Max) {
  require(value > 0, name + ".positive", label + " must be positive, got " + to_text(value));
  require(value <= most, name + ".limit",
          label + " must be at most " + to_text(most) + ", got " + to_text(value));
}

void require_non_negative(const std::string& name, int64_t value) {
  require(value >= 0, name + ".negative", name + " must be non-negative, got " + to_text(value));
}

// The tensors of the table and of one group, with at most one of its layers.
struct Pool {
  Tensor req_to_token;
  std::optional<Tensor> mapping = std::nullopt;
  std::vector<RealKvSource> real_kv_sources = {};
};

void check_pool(const Pool& pool) {
  static const SourceRules<Pool> rules = [] {
    SourceRules<Pool> all("guard");
    const auto table = Operand<Pool>::of("req_to_token", &Pool::req_to_token);
    const auto mapping = Operand<Pool>::of("full_to_swa_index_mapping", &Pool::mapping);
    all.dtype(table, DType::kInt32);
    all.rank(table, 2);
    all.dtype(mapping, DType::kInt64);
    all.rank(mapping, 1);
    for (const auto& arg : {table, mapping}) all.contiguous(arg);
    for (const auto& arg : {mapping, all.sources}) all.same_device(arg, table);
    all.source_fields();
    all.source_pages();
    all.safe_to_launch({table, {table, mapping, all.sources}, {}, {all.sources.argument}});
    return all;
  }();
  rules.check(pool);
}

RealKvSource checked_layer(RealKvSource layer, const GuardConfig& config, int64_t slots) {
  const Tensor given = layer.tensor;
  require(given.rank >= 2 && given.rank <= kMaxRank, "layers.least_rank",
          "a layer must be at least 2-D, got " + to_text(given.rank) + "-D");
  require(!has_negative_extent_or_stride(given) && given.is_contiguous(), "layers.contiguous",
          "a layer must be contiguous");
  int64_t row_bytes = element_bytes(given.dtype);
  for (const int64_t extent : given.extents().subspan(1))
    row_bytes = saturating_multiply(row_bytes, extent);
  layer.tensor =
      Tensor::contiguous(given.data, DType::kUint8, {given.shape[0], row_bytes}, given.device);

  require_positive("page_size", "page_size", layer.page_size);
  // Either of these would pass all other rules, and hash bytes of other slots.
  require(layer.page_size == 1 || given.shape[0] < slots || slots <= layer.page_size,
          "page_size.rows",
          "a layer with a row for each slot has a page_size of 1, got " + to_text(layer.page_size));
  require(layer.page_size == 1 || given.rank == 2 || given.shape[1] == layer.page_size,
          "page_size.layout",
          "a layer in pages of " + to_text(layer.page_size) +
              " must be [pages, page_size, ...], got shape " + to_text(given.extents()));
  if (layer.num_bytes_per_token == 0) {
    require(row_bytes % layer.page_size == 0, "page_size.fit",
            "a row of " + to_text(row_bytes) + " bytes is no page of " + to_text(layer.page_size) +
                " tokens");
    layer.num_bytes_per_token = row_bytes / layer.page_size;
  }
  const int64_t bytes = layer.num_bytes_per_token;
  require(bytes > 0 && bytes % 16 == 0, "num_bytes_per_token.multiple",
          "num_bytes_per_token must be a positive multiple of 16, got " + to_text(bytes));
  require_non_negative("read_bytes", layer.read_bytes);
  if (layer.read_bytes == 0) layer.read_bytes = bytes;
  require(layer.read_bytes <= bytes, "read_bytes.limit",
          "read_bytes must be <= num_bytes_per_token (" + to_text(bytes) + "), got " +
              to_text(layer.read_bytes));
  require(layer.read_bytes % 16 == 0, "read_bytes.multiple",
          "read_bytes must be a multiple of 16, got " + to_text(layer.read_bytes));
  check_pool({.req_to_token = config.req_to_token, .real_kv_sources = {layer}});
  const int64_t held = saturating_multiply(given.shape[0], layer.page_size);
  require(held >= slots, "layers.coverage",
          "a layer must hold all " + to_text(slots) + " slots, got " + to_text(held));
  return layer;
}

std::vector<RealKvSource> hashed_layers(const std::vector<RealKvSource>& layers,
                                        const std::string& name, const GuardConfig& config,
                                        int64_t slots) {
  std::vector<RealKvSource> hashed;
  if (config.real_kv_hash_mode == RealKvHashMode::kNone) return hashed;
  for (int64_t index = 0; index < std::ssize(layers); ++index) {
    if (!config.hashed_layers.empty() && std::ranges::count(config.hashed_layers, index) == 0)
      continue;
    try {
      hashed.push_back(checked_layer(layers[index], config, slots));
    } catch (const Error& error) {
      std::string text = replace_all(error.what(), "real_kv_sources[0].tensor", "a layer");
      text += fill_placeholders(" ({layers}[{index}])", std::array{name, to_text(index)});
      if (!config.real_kv_hash_mode)
        text += ". Layers are hashed by default; leave them out to guard only the slots' chains";
      throw Error(error.rule(), error.kind(), text);
    }
  }
  for (size_t i = 0; i < hashed.size(); ++i) {
    const bool is_first_or_last = i == 0 || i + 1 == hashed.size();
    const RealKvHashMode by_default =
        is_first_or_last ? RealKvHashMode::kAll : RealKvHashMode::kPartial;
    if (config.real_kv_hash_mode.value_or(by_default) == RealKvHashMode::kPartial)
      hashed[i].read_bytes = kPartialBytes;
  }
  return hashed;
}

GuardGroup checked_group(GuardGroup group, const std::string& name, const GuardConfig& config) {
  require_positive("slots", "pool_slot_count", group.slots, kMostSlots);
  require_non_negative("window", group.window);
  const std::optional<Tensor>& mapping = group.full_to_swa_index_mapping;
  require(group.window == 0 || mapping, "full_to_swa_index_mapping.required",
          "launch_canary_plan_kernels requires full_to_swa_index_mapping when swa_window_size > 0");
  require(group.window > 0 || !mapping, "window.required",
          "full_to_swa_index_mapping requires a window");
  check_pool({config.req_to_token, mapping});
  require(!mapping || !mapping->is_empty(), "full_to_swa_index_mapping.empty",
          "full_to_swa_index_mapping must not be empty");
  require(group.token_offset >= 0 && group.token_offset <= kMostTokenOffset, "token_offset.range",
          "token_offset must be in [0, 64], got " + to_text(group.token_offset));

  const int64_t full_slots = config.groups.front().window == 0 ? config.groups.front().slots : 0;
  require(!mapping || mapping->shape[0] >= full_slots, "full_to_swa_index_mapping.coverage",
          "full_to_swa_index_mapping must have an entry for each of the " + to_text(full_slots) +
              " full slots");

  const bool has_v = !group.v_layers.empty();
  if (!config.real_kv_hash_mode && group.k_layers.empty() && !has_v) return group;
  group.k_layers = hashed_layers(group.k_layers, name + ".k_layers", config, group.slots);
  group.v_layers = hashed_layers(group.v_layers, name + ".v_layers", config, group.slots);
  if (config.real_kv_hash_mode == RealKvHashMode::kNone) return group;
  const std::string lack = "real-KV hashing needs at least one hashed layer in " + name;
  require(!group.k_layers.empty(), "k_layers.required", lack + ".k_layers");
  require(!has_v || !group.v_layers.empty(), "v_layers.required", lack + ".v_layers");
  return group;
}

void check_sizes(const GuardConfig& config) {
  check_pool({config.req_to_token});
  require_positive("req_to_token", "req_to_token_pool_size", config.req_to_token.shape[0]);
  require_positive("req_to_token", "max_seq_len_per_req", config.req_to_token.shape[1],
                   kMaxGuardContext);
  require_positive("write_req_capacity", "per_forward_write_req_capacity",
                   config.write_req_capacity, kMaxBatch);
  require_positive("write_entry_capacity", "per_forward_write_entry_capacity",
                   config.write_entry_capacity, kInt32Max);
  require_positive("ring_capacity", "ViolationLog ring_capacity", config.ring_capacity,
                   kMostRingRows);

  require_non_negative("health_period", config.health_period);
  require_non_negative("stats_period", config.stats_period);
}

}  // namespace

void refuse(const std::string& name, const std::string& message) {
  throw Error("guard." + name, ErrorKind::kValueError, message);
}

GuardConfig checked(GuardConfig config) {
  require(config.mode >= GuardMode::kNone && config.mode <= GuardMode::kRaise, "mode.range",
          "kv_canary must be one of none/log/raise, got '" +
              to_text(static_cast<int64_t>(config.mode)) + "'");
  const RealKvHashMode hashing = config.real_kv_hash_mode.value_or(RealKvHashMode::kAll);
  require(hashing >= RealKvHashMode::kNone && hashing <= RealKvHashMode::kAll,
          "real_kv_hash_mode.range",
          "real_kv_hash_mode must be none (0), partial (1) or all (2), got " +
              to_text(static_cast<int64_t>(hashing)));
  check_sizes(config);

  std::vector<GuardGroup>& groups = config.groups;
  require(
      groups.size() == 1 || (groups.size() == 2 && groups[0].window <= 0 && groups[1].window > 0),
      "groups.kinds", "groups must be a full one, a sliding-window one, or both in that order");
  const auto layers =
      static_cast<int64_t>(std::max(groups.front().k_layers.size(), groups.back().k_layers.size()));
  require(config.hashed_layers.empty() || hashing != RealKvHashMode::kNone, "hashed_layers.unasked",
          "hashed_layers requires a real_kv_hash_mode other than none");
  for (const int64_t index : config.hashed_layers) {
    require(index >= 0 && index < layers, "hashed_layers.range",
            "hashed_layers must be in [0, " + to_text(layers) + "), got " + to_text(index));
  }
  for (int64_t i = 0; i < std::ssize(groups); ++i)
    groups[i] = checked_group(groups[i], "groups[" + to_text(i) + "]", config);
  return config;
}

}  // namespace kvassay::guard
