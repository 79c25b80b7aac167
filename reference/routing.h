// One token's choice of experts. A kernel ranks in float32, so near a tie more than one choice is
// right.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/ops/moe_gate.h"
#include "reference/outcome.h"

namespace kvassay::reference {

class Routing {
 public:
  Routing(const MoeGateArgs& args, int64_t token);

  const std::vector<int64_t>& chosen() const {
    return chosen_;
  }  // Best first, without the shared experts.
  bool is_only_right_choice() const;
  // What is wrong with a kernel's choice, if anything is.
  std::optional<std::string> objection_to(std::span<const int64_t> ids) const;
  std::vector<Estimate> weights_of(
      std::span<const int64_t> ids) const;  // With the shared experts'.

 private:
  // An expert or a group.
  struct Contender {
    // Whether every correct kernel must rank this one above `other`. The lower id wins a tie.
    bool surely_beats(const Contender& other) const;

    int64_t id;
    double key;
    double error;
    std::array<double, 4> inputs;  // Equal inputs give a kernel equal keys.
  };

  void score(int64_t token);
  void score_groups();
  int64_t group_of(int64_t expert) const {
    return expert / (std::ssize(experts_) / args_.num_expert_group);
  }

  const MoeGateArgs& args_;
  std::vector<Contender> experts_;  // By id.
  std::vector<double> activations_;
  std::vector<double> activation_errors_;
  std::vector<Contender> groups_;  // Best first.
  std::vector<int64_t> chosen_;
  std::vector<int64_t> passed_over_;  // The experts of the kept groups that were not chosen.
};

}  // namespace kvassay::reference
