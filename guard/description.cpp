#include "guard/description.h"

#include <algorithm>
#include <vector>

#include "core/message.h"

namespace kvassay::guard {
namespace {

struct Lists {
  std::string checked;
  std::string unchecked;

  void add(bool is_checked, const std::string& what) {
    (is_checked ? checked : unchecked) += "\n  - " + what;
  }
};

std::string layer_count(int64_t count) {
  return to_text(count) + (count == 1 ? " layer" : " layers");
}

// `half` is such as "K of the full pool".
void describe_half(const std::string& half, int64_t given_layers,
                   const std::vector<RealKvSource>& hashed, Lists& lists) {
  if (hashed.empty()) {
    return lists.add(false, half + (given_layers == 0 ? ": any byte, as no layers were given"
                                                      : ": any byte, as hashing is turned off"));
  }
  const int64_t whole = std::ranges::count_if(hashed, [](const RealKvSource& layer) {
    return layer.read_bytes == layer.num_bytes_per_token;
  });
  const int64_t in_part = std::ssize(hashed) - whole;
  const int64_t left_out = given_layers - std::ssize(hashed);
  int64_t bytes = 0;
  for (const RealKvSource& layer : hashed) bytes += layer.read_bytes;

  std::string parts = whole > 0 ? "the whole slot in " + layer_count(whole) : "";
  if (in_part > 0)
    parts += (whole > 0 ? " and " : "") + ("the start of the slot in " + layer_count(in_part));
  lists.add(true, half + ": " + parts + ", which is " + to_text(bytes) + " bytes for each token");
  if (in_part > 0) lists.add(false, half + ": the rest of the slot in " + layer_count(in_part));
  if (left_out > 0)
    lists.add(false, half + ": any byte of " + layer_count(left_out) + " not in hashed_layers");
}

}  // namespace

std::string describe_checks(const GuardConfig& given, const GuardConfig& checked) {
  if (given.mode == GuardMode::kNone)
    return "[canary] This guard checks nothing: its mode is none.";
  Lists lists;
  lists.add(true, "that each slot of a prefix was written at its position, after the same tokens");
  lists.add(given.check_positions, "that new tokens' positions follow on (check_positions)");
  lists.add(given.check_tokens.value_or(false),
            "that a prefix holds its request's recorded tokens (check_tokens)");
  for (size_t i = 0; i < given.groups.size(); ++i) {
    const GuardGroup& group = given.groups[i];
    const std::string pool = group.window > 0 ? " of the sliding-window pool" : " of the full pool";
    describe_half("K" + pool, std::ssize(group.k_layers), checked.groups[i].k_layers, lists);
    describe_half("V" + pool, std::ssize(group.v_layers), checked.groups[i].v_layers, lists);
  }
  lists.add(false, "cached tokens that no running request reads, unless sweep is called");
  lists.add(false, "KV that was wrong already when the forward pass wrote it");
  return "[canary] In each step this guard checks:" + lists.checked +
         "\nIt does not check:" + lists.unchecked;
}

}  // namespace kvassay::guard
