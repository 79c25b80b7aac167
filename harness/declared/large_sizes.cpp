#include "harness/declared/large_sizes.h"
#include "harness/declared/call_sizes.h"
#include "harness/specs/large_call_plan.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>

namespace kvassay::harness {
namespace {

struct ModelHeads {
  int64_t kv_heads;
  int64_t group;
  int64_t heads;
  int64_t head_dim;
};

// Kernels are specialised for these combinations, which independently drawn sizes would seldom hit.
// They are those of Llama, Qwen, Mistral, Gemma, Phi and gpt-oss models, whole and split over 8
// GPUs.
constexpr auto kModelHeads = std::to_array<ModelHeads>({{8, 4, 32, 128},
                                                        {8, 8, 64, 128},
                                                        {8, 5, 40, 128},
                                                        {8, 3, 24, 128},
                                                        {8, 4, 32, 64},
                                                        {8, 8, 64, 64},
                                                        {8, 2, 16, 256},
                                                        {4, 7, 28, 128},
                                                        {4, 8, 32, 128},
                                                        {2, 7, 14, 64},
                                                        {32, 1, 32, 96},
                                                        {1, 8, 8, 128}});

// A size's name is the only hint of what it stands for. The first pattern that matches counts.
struct ModelSizes {
  std::vector<const char*> patterns;
  Integers values;
  // The largest capacity that is tried for this size. No model comes near a larger one, so a kernel
  // is allowed to fail there.
  int64_t capacity;
  bool is_tiled;  // Kernels cut this size into tiles, instead of giving each index its own block.
  int64_t ModelHeads::* part = nullptr;
};

const std::vector<ModelSizes>& model_sizes() {
  static const Integers head_sizes{64, 64, 72, 80, 96, 112, 128, 128, 192, 256, 512};
  static const std::vector<ModelSizes> table{
      {{"*expert*"}, {8, 60, 64, 128, 160, 256, 384, 512}, 1 << 10, true},
      {{"*vocab*"}, {32000, 50257, 128256, 151936}, 1 << 18, true},
      {{"*page_size*", "*block_size*", "page", "block"}, {16, 32, 64, 128, 256}, 1 << 10, true},
      {{"*hidden*", "*inter*", "*features*", "*channels*"},
       {768, 1024, 1536, 2048, 2880, 3584, 4096, 5120, 7168, 8192, 14336},
       1 << 16,
       true},
      {{"*head*dim*", "*head*size*", "value_dim"},
       head_sizes,
       1 << 10,
       true,
       &ModelHeads::head_dim},
      {{"*batch*", "*requests", "*seqs*"}, {2, 2, 3, 3, 5, 8, 33, 130, 300}, 1 << 16, false},
      {{"*dim*", "half"}, head_sizes, 1 << 16, true, &ModelHeads::head_dim},
      {{"*kv*head*", "*head*kv*"}, {2, 4, 8, 8, 16, 32}, 1 << 10, false, &ModelHeads::kv_heads},
      {{"*head*"}, {8, 12, 16, 28, 32, 40, 48, 64, 128}, 1 << 10, false, &ModelHeads::heads},
      {{"group", "*group_size*"},
       {2, 3, 4, 5, 6, 7, 8, 12, 16, 24},
       1 << 10,
       false,
       &ModelHeads::group},
      {{"*layer*"}, {24, 32, 61, 80}, 1 << 10, false}};
  return table;
}

// Returns null if the name matches no pattern. Such a size is taken to be a length.
const ModelSizes* model_sizes_of(const std::string& name) {
  const auto row = std::ranges::find_if(model_sizes(), [&](const ModelSizes& each) {
    return std::ranges::any_of(each.patterns, [&](const char* pattern) {
      return fnmatch(pattern, name.c_str(), FNM_CASEFOLD) == 0;
    });
  });
  return row != model_sizes().end() ? &*row : nullptr;
}

// A name may mislead, so any size is now and then given a length or another size's value.
int64_t draw_model_value(const Spec& spec, const Sizes& sizes, const std::string& name,
                         Draw& draw) {
  for (const TensorSpec& offsets : spec.tensors) {
    if (offsets.into == name && !offsets.batch.empty() && !draw.one_in(4))
      return sizes.at(offsets.batch) * (140 + draw.below(draw.pick({60, 200, 500})));
  }
  const ModelSizes* row = model_sizes_of(name);
  if (row == nullptr || draw.one_in(8)) {
    if (!draw.one_in(4)) return 129 + draw.below(draw.pick({300, 600, 600, 2000}));
    row = &model_sizes()[draw.below(std::ssize(model_sizes()))];
  }
  return row->values[draw.below(std::ssize(row->values))];
}

// Valid sizes of which none is 0, if the op allows that.
std::optional<Sizes> draw_small_sizes(const SizeSearch& search, Draw& draw) {
  Draw tiny = draw.fork(Scale::kTiny);
  std::optional<Sizes> sizes = search.draw_sizes(tiny);
  for (const SizeSpec* size : search.growing()) {
    if (!sizes) break;
    const int64_t value = std::clamp<int64_t>(sizes->at(size->name), 1, draw.pick({1, 2, 3}));
    sizes = search.with_kept(*sizes, size->name, value, draw).value_or(*sizes);
  }
  return sizes;
}

// Sets the head counts and the head size to those of one real model, and removes them from `names`.
// Changes nothing if the op has no heads, or if the call would exceed `budget`.
void take_one_model_s_heads(const Spec& spec, const SizeSearch& search, int64_t budget,
                            Sizes& sizes, std::vector<std::string>& names, Draw& draw) {
  const ModelHeads& model = kModelHeads.at(draw.below(std::ssize(kModelHeads)));
  Sizes wider = sizes;
  std::vector<std::string> others = names;
  bool has_heads = false;
  for (const auto part :
       {&ModelHeads::head_dim, &ModelHeads::kv_heads, &ModelHeads::group, &ModelHeads::heads}) {
    for (const SizeSpec& size : spec.sizes) {
      const ModelSizes* row = model_sizes_of(size.name);
      if (size.formula || row == nullptr || row->part != part) continue;
      wider = search.with_kept(wider, size.name, model.*part, draw).value_or(wider);
      std::erase(others, size.name);
      has_heads |= part != &ModelHeads::head_dim;
    }
  }
  if (!has_heads || search.cost(wider) > budget) return;
  sizes = std::move(wider);
  names = std::move(others);
}

// Enlarges the pools. In a pool of only a few slots, a kernel that follows the wrong index may well
// read the right values.
Sizes with_roomy_pools(const Spec& spec, const SizeSearch& search, Sizes sizes, int64_t budget,
                       std::string_view spared, Draw& draw) {
  for (const TensorSpec& index : spec.tensors) {
    if (index.into.empty() || !index.batch.empty() || index.into == spared ||
        spec.find_size(index.into)->formula)
      continue;
    const int64_t entries = TensorData{.shape = shape_of(index, sizes)}.count();
    for (int64_t slots = entries; slots > sizes.at(index.into); slots /= 4) {
      const std::optional<Sizes> roomier = search.with_kept(sizes, index.into, slots, draw);
      if (!roomier || search.cost(*roomier) > budget) continue;
      sizes = *roomier;
      break;
    }
  }
  return sizes;
}

}  // namespace

std::optional<Sizes> draw_model_sizes(const Spec& spec, const SizeSearch& search, int64_t budget,
                                      std::string_view spared, Draw& draw) {
  constexpr int kTriesOfASize = 2;
  std::optional<Sizes> sizes = draw_small_sizes(search, draw);
  if (!sizes) return std::nullopt;
  for (const TensorSpec& offsets : spec.tensors) {
    if (!offsets.batch.empty() && !spec.find_size(offsets.batch)->formula)
      sizes =
          search.with_kept(*sizes, offsets.batch, draw.pick({1, 2, 2, 3}), draw).value_or(*sizes);
  }
  std::vector<std::string> names;
  for (const int64_t index : draw.permutation(std::ssize(search.growing())))
    names.push_back(search.growing()[index]->name);
  if (spared.empty() && draw.one_in(3))
    take_one_model_s_heads(spec, search, budget, *sizes, names, draw);
  // The sizes that come first get most of the budget. Half of the calls put the tiled sizes first,
  // so as to cross tile boundaries along several axes.
  if (draw.one_in(2)) {
    std::ranges::stable_partition(names, [](const std::string& name) {
      const ModelSizes* row = model_sizes_of(name);
      return row == nullptr || row->is_tiled;
    });
  }
  for (const std::string& name : names) {
    for (int tries = 0; tries < kTriesOfASize && name != spared; ++tries) {
      const auto wider =
          search.with_kept(*sizes, name, draw_model_value(spec, *sizes, name, draw), draw);
      if (!wider || search.cost(*wider) > budget) continue;
      sizes = wider;
      break;
    }
  }
  return with_roomy_pools(spec, search, *sizes, 2 * budget, spared, draw);
}

std::vector<std::string> lengths_of(const Spec& spec, const SizeSearch& search) {
  std::vector<std::string> names;
  for (const SizeSpec* size : search.growing()) {
    const auto is_its_pool = [&](const TensorSpec& index) {
      return index.into == size->name && index.batch.empty();
    };
    if (model_sizes_of(size->name) == nullptr && std::ranges::none_of(spec.tensors, is_its_pool))
      names.push_back(size->name);
  }
  return names;
}

std::optional<Sizes> draw_long_sizes(const Spec& spec, const SizeSearch& search, int64_t budget,
                                     Draw& draw) {
  constexpr int64_t kLeastLength = 48;
  std::optional<Sizes> sizes = draw_small_sizes(search, draw);
  if (!sizes) return std::nullopt;
  // Half of the calls set all other sizes to 1, which leaves the whole budget for the lengths.
  for (const SizeSpec* size : draw.one_in(2) ? search.growing() : std::vector<const SizeSpec*>())
    sizes = search.with_kept(*sizes, size->name, 1, draw).value_or(*sizes);
  const auto lengths = lengths_of(spec, search);
  for (int64_t length = kLeastLength + draw.below(kLeastLength); length < budget;
       length += length / 4) {
    Sizes longer = *sizes;
    for (const std::string& name : lengths)
      longer = search.with_kept(longer, name, length, draw).value_or(longer);
    if (search.cost(longer) > budget) break;
    sizes = std::move(longer);
  }
  return with_roomy_pools(spec, search, *sizes, 2 * budget, "", draw);
}

std::optional<Sizes> draw_capacity_sizes(const Spec& spec, const SizeSearch& search,
                                         const std::string& name, int64_t capacity, Draw& draw) {
  constexpr int64_t kMostValues = 1 << 24;
  const ModelSizes* row = model_sizes_of(name);
  if (row != nullptr && capacity > row->capacity) return std::nullopt;
  const int64_t excess =
      draw.pick({0, 1, 1, draw.extent(64), capacity / 4 + draw.below(capacity / 2),
                 capacity / 2 + draw.below(capacity / 2)});
  std::optional<Sizes> sizes = draw_small_sizes(search, draw);
  if (!sizes) return std::nullopt;
  for (const SizeSpec& size : spec.sizes) {
    const Integers& listed = search.allowed(size.name).list;
    if (size.formula || listed.empty() || size.argument || draw.one_in(4)) continue;
    sizes = search.with_kept(*sizes, size.name, listed.front(), draw).value_or(*sizes);
  }
  sizes = search.with_kept(*sizes, name, capacity + excess, draw);
  const int64_t budget = std::clamp<int64_t>(1024 * capacity, 1 << 21, kMostValues);
  // If the size's largest value is well below this capacity, a smaller capacity has already tested
  // that value.
  const bool is_new = sizes && (capacity == kLeastCapacity ||
                                sizes->at(name) >= capacity / LargeCallPlan::kGrowthOfARung * 2);
  if (!is_new || search.cost(*sizes) > budget) return std::nullopt;
  return with_roomy_pools(spec, search, *sizes, std::min(2 * search.cost(*sizes), budget), "",
                          draw);
}

}  // namespace kvassay::harness
