#include <algorithm>

#include "core/message.h"
#include "core/ops/batch_limits.h"
#include "core/ops/guard_step.h"
#include "core/ops/source_rules.h"
#include "guard/own_rules.h"
#include "guard/rule_list.h"
#include "guard/rules.h"

namespace kvassay::guard {
namespace {

constexpr int64_t kMostRingRows = 1 << 20;
constexpr int64_t kMostSlots = int64_t{1} << 40;
constexpr int64_t kMostTokenOffset = 64;
constexpr int64_t kPartialBytes = 16;

void require(bool holds, const std::string& name, const auto&... values) {
  if (!holds) refuse(name, {to_text(values)...});
}

// `label` is SGLang's name for the setting.
void require_positive(const std::string& name, const std::string& label, int64_t value,
                      int64_t most = kInt64Max) {
  require(value > 0, name + ".positive", label, value);
  require(value <= most, name + ".limit", label, most, value);
}

void require_non_negative(const std::string& name, int64_t value) {
  require(value >= 0, name + ".negative", value);
}

// The tensors of the table and of one group, with at most one of its layers.
struct Pool {
  Tensor req_to_token;
  std::optional<Tensor> mapping = std::nullopt;
  std::vector<RealKvSource> real_kv_sources = {};
};

const SourceRules<Pool>& pool_rules() {
  static const SourceRules<Pool> rules = [] {
    SourceRules<Pool> all("guard", /*unit=*/8);
    const auto table = Operand<Pool>::of("req_to_token", &Pool::req_to_token);
    const auto mapping = Operand<Pool>::of("full_to_swa_index_mapping", &Pool::mapping);
    all.dtype(table, DType::kInt32);
    all.rank(table, 2);
    all.dtype(mapping, DType::kInt64);
    all.rank(mapping, 1);
    for (const auto& arg : {table, mapping}) all.contiguous(arg);
    for (const auto& arg : {mapping, all.sources}) all.same_device(arg, table);
    all.source_fields();
    all.source_addresses();
    all.safe_to_launch({table, {table, mapping, all.sources}, {}, {all.sources.argument}});
    return all;
  }();
  return rules;
}

void check_pool(const Pool& pool) { pool_rules().check(pool); }

RealKvSource checked_layer(RealKvSource layer, const GuardConfig& config, int64_t slots) {
  const Tensor given = layer.tensor;
  require(given.rank >= 2 && given.rank <= kMaxRank, "layers.least_rank", int64_t{given.rank});
  Tensor first_row = given;
  first_row.shape[0] = 1;
  require(!has_negative_extent_or_stride(given) && first_row.is_contiguous() &&
              (given.shape[0] < 2 || given.strides[0] >= first_row.element_count()),
          "layers.contiguous");
  int64_t row_bytes = element_bytes(given.dtype);
  for (const int64_t extent : given.extents().subspan(1))
    row_bytes = saturating_multiply(row_bytes, extent);
  layer.tensor =
      Tensor::contiguous(given.data, DType::kUint8, {given.shape[0], row_bytes}, given.device);
  layer.tensor.strides[0] = saturating_multiply(given.strides[0], element_bytes(given.dtype));

  require_positive("page_size", "page_size", layer.page_size);
  // A wrong page size of either kind would pass all other rules, and the guard would then hash
  // bytes of other slots.
  require(layer.page_size == 1 || given.shape[0] < slots || slots <= layer.page_size,
          "page_size.rows", layer.page_size);
  require(layer.page_size == 1 || given.rank == 2 || given.shape[1] == layer.page_size,
          "page_size.layout", layer.page_size, given.extents());
  if (layer.num_bytes_per_token == 0) {
    require(row_bytes % layer.page_size == 0, "page_size.fit", row_bytes, layer.page_size);
    layer.num_bytes_per_token = row_bytes / layer.page_size;
  }
  const int64_t bytes = layer.num_bytes_per_token;
  require(bytes > 0 && bytes % 8 == 0, "num_bytes_per_token.multiple", bytes);
  require_non_negative("read_bytes", layer.read_bytes);
  if (layer.read_bytes == 0) layer.read_bytes = bytes;
  require(layer.read_bytes <= bytes, "read_bytes.limit", bytes, layer.read_bytes);
  require(layer.read_bytes % 8 == 0, "read_bytes.multiple", layer.read_bytes);
  check_pool({.req_to_token = config.req_to_token, .real_kv_sources = {layer}});
  const int64_t held = saturating_multiply(given.shape[0], layer.page_size);
  require(held >= slots, "layers.coverage", slots, held);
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
      hashed[i].read_bytes = std::min(hashed[i].read_bytes, kPartialBytes);
  }
  return hashed;
}

GuardGroup checked_group(GuardGroup group, const std::string& name, const GuardConfig& config) {
  require_positive("slots", "pool_slot_count", group.slots, kMostSlots);
  require_non_negative("window", group.window);
  const std::optional<Tensor>& mapping = group.full_to_swa_index_mapping;
  require(group.window == 0 || mapping, "full_to_swa_index_mapping.required");
  require(group.window > 0 || !mapping, "window.required");
  check_pool({config.req_to_token, mapping});
  require(!mapping || !mapping->is_empty(), "full_to_swa_index_mapping.empty");
  require(group.token_offset >= 0 && group.token_offset <= kMostTokenOffset, "token_offset.range",
          group.token_offset);

  const int64_t full_slots = config.groups.front().window == 0 ? config.groups.front().slots : 0;
  require(!mapping || mapping->shape[0] >= full_slots, "full_to_swa_index_mapping.coverage",
          full_slots);

  const bool has_v = !group.v_layers.empty();
  if (!config.real_kv_hash_mode && group.k_layers.empty() && !has_v) return group;
  group.k_layers = hashed_layers(group.k_layers, name + ".k_layers", config, group.slots);
  group.v_layers = hashed_layers(group.v_layers, name + ".v_layers", config, group.slots);
  if (config.real_kv_hash_mode == RealKvHashMode::kNone) return group;
  require(!group.k_layers.empty(), "k_layers.required", name);
  require(!has_v || !group.v_layers.empty(), "v_layers.required", name);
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

void refuse(const std::string& name, const std::vector<std::string>& values) {
  const auto* rule = std::ranges::find(kOwnRules, name, &OwnRule::name);
  if (rule == kOwnRules.end()) throw std::logic_error("guard/own_rules.h lacks " + name);
  throw Error("guard." + name, ErrorKind::kValueError, fill_placeholders(rule->message, values));
}

std::vector<Rule> all_rules() {
  std::vector<Rule> rules;
  rules.reserve(std::size(kOwnRules));
  for (const auto& [name, message] : kOwnRules)
    rules.push_back({"guard." + std::string(name), ErrorKind::kValueError, std::string(message)});
  for (const std::vector<Rule>& of_tensors : {pool_rules().rules(), rules_of_calls()}) {
    for (const Rule& rule : of_tensors) {
      if (std::ranges::count(rules, rule.id, &Rule::id) == 0) rules.push_back(rule);
    }
  }
  return rules;
}

GuardConfig checked(GuardConfig config) {
  require(config.mode >= GuardMode::kNone && config.mode <= GuardMode::kRaise, "mode.range",
          static_cast<int64_t>(config.mode));
  const RealKvHashMode hashing = config.real_kv_hash_mode.value_or(RealKvHashMode::kAll);
  require(hashing >= RealKvHashMode::kNone && hashing <= RealKvHashMode::kAll,
          "real_kv_hash_mode.range", static_cast<int64_t>(hashing));
  check_sizes(config);

  std::vector<GuardGroup>& groups = config.groups;
  require(
      groups.size() == 1 || (groups.size() == 2 && groups[0].window <= 0 && groups[1].window > 0),
      "groups.kinds");
  const auto layers =
      static_cast<int64_t>(std::max(groups.front().k_layers.size(), groups.back().k_layers.size()));
  require(config.hashed_layers.empty() || hashing != RealKvHashMode::kNone,
          "hashed_layers.unasked");
  for (const int64_t index : config.hashed_layers) {
    require(index >= 0 && index < layers, "hashed_layers.range", layers, index);
  }
  for (int64_t i = 0; i < std::ssize(groups); ++i)
    groups[i] = checked_group(groups[i], "groups[" + to_text(i) + "]", config);
  return config;
}

}  // namespace kvassay::guard
