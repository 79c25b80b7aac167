#include "reference/routing.h"

#include <algorithm>
#include <cfloat>
#include <set>

#include "reference/elements.h"
#include "reference/views.h"

namespace kvassay::reference {
namespace {

constexpr double kKeyOfNan = -1e30F;

// The relative error of a GPU's fast exponential, with that of a few steps around it.
double exponential_error(double exponent) {
  return 4 * kFloatRounding * (std::min(std::abs(exponent), 200.0) + 8);
}

}  // namespace

bool Routing::Contender::surely_beats(const Contender& other) const {
  const bool is_tie = key == other.key && (inputs == other.inputs || error + other.error == 0);
  return is_tie ? id < other.id : key - error > other.key + other.error;
}

Routing::Routing(const MoeGateArgs& args, int64_t token) : args_(args) {
  score(token);
  score_groups();
  for (int64_t place = 0; place < args.kept_groups(); ++place) {
    const int64_t size = std::ssize(experts_) / args.num_expert_group;
    for (int64_t i = 0; i < size; ++i) chosen_.push_back(groups_[place].id * size + i);
  }
  std::ranges::partial_sort(chosen_, chosen_.begin() + args.routed(), {},
                            [&](int64_t id) { return std::pair(-experts_[id].key, id); });
  passed_over_.assign(chosen_.begin() + args.routed(), chosen_.end());
  chosen_.resize(args.routed());
}

void Routing::score(int64_t token) {
  const Eigen::ArrayXd scores = load_row(part(args_.scores, token));
  const Eigen::ArrayXd bias =
      args_.bias ? load_row(*args_.bias) : Eigen::ArrayXd::Zero(scores.size());
  const double cap = static_cast<float>(args_.moe_softcapping);
  for (int64_t id = 0; id < scores.size(); ++id) {
    double value = scores(id);
    double error = 0;
    if (args_.scoring_func == Scoring::kSigmoid) {
      value = 1 / (1 + std::exp(-value));
      error =
          value * ((1 - value) * exponential_error(scores(id)) + 8 * kFloatRounding) + 4 * FLT_MIN;
    } else if (args_.scoring_func == Scoring::kSqrtSoftplus) {
      value = std::sqrt(std::max(value, 0.0) + std::log1p(std::exp(-std::abs(value))));
      error = value * exponential_error(std::min(scores(id), 0.0)) + 0x1p-62;
    } else if (cap > 0) {
      value = cap * std::tanh(value / cap);
      error = 16 * kFloatRounding * cap;
    }
    activations_.push_back(value);
    activation_errors_.push_back(error);
    const double key = value + bias(id);
    // A logit without a bias is already exact in float32, so it has no error.
    if (error > 0 || bias(id) != 0) error += kFloatRounding * std::abs(key);
    if (std::abs(key) > FLT_MAX / 4) error = Estimate::kInfinity;  // A sum of two may overflow.
    experts_.push_back({id,
                        std::isnan(key) ? kKeyOfNan : key,
                        std::isfinite(key) ? error : 0,
                        {scores(id), bias(id)}});
  }
  if (args_.scoring_func != Scoring::kSoftmax) return;

  const Eigen::ArrayXd logits =
      Eigen::Map<Eigen::ArrayXd>(activations_.data(), scores.size()) + bias;
  const Eigen::ArrayXd shifted = logits - logits.maxCoeff<Eigen::PropagateNaN>();
  Eigen::ArrayXd shares = shifted.unaryExpr([](double exponent) { return std::exp(exponent); });
  shares /= shares.sum();
  const Eigen::ArrayXd doubts = Eigen::ArrayXd::NullaryExpr(scores.size(), [&](Eigen::Index id) {
    return std::expm1(std::min(experts_[id].error, 300.0)) + exponential_error(shifted(id));
  });
  const double sum_doubt =
      (shares * doubts).sum() + kFloatRounding * static_cast<double>(scores.size());
  for (int64_t id = 0; id < scores.size(); ++id) {
    activations_[id] = shares(id);
    activation_errors_[id] = sum_doubt < 0.5
                                 ? 2 * shares(id) * (doubts(id) + sum_doubt) + 4 * FLT_MIN
                                 : Estimate::kInfinity;
  }
}

void Routing::score_groups() {
  const auto order = [](const Contender& each) { return std::pair(-each.key, each.id); };
  const int64_t size = std::ssize(experts_) / args_.num_expert_group;
  for (int64_t id = 0; id < args_.num_expert_group; ++id) {
    const std::span members = std::span(experts_).subspan(id * size, size);
    std::array<Contender, 2> best{};
    std::ranges::partial_sort_copy(members, best, {}, order, order);
    const double key = best[0].key + best[1].key;
    // A kernel may rank another expert second, but only one whose key is within the error of the
    // second's.
    const double second = size > 1 ? best[1].key - best[1].error : best[0].key;
    double error = 0;
    bool has_rival = false;
    for (const Contender& member : members) {
      if (member.key + member.error < second) continue;
      error = std::max(error, member.error);
      has_rival |= member.inputs != best[0].inputs && member.inputs != best[1].inputs;
    }
    groups_.push_back({id,
                       std::isnan(key) ? kKeyOfNan : key,
                       std::isfinite(key) ? 2 * error + kFloatRounding * std::abs(key) : 0,
                       {best[0].inputs[0], best[0].inputs[1], best[1].inputs[0],
                        has_rival ? NAN : best[1].inputs[1]}});
  }
  std::ranges::sort(groups_, {}, order);
}

bool Routing::is_only_right_choice() const {
  for (int64_t kept = 0; kept < args_.kept_groups(); ++kept) {
    for (int64_t dropped = args_.kept_groups(); dropped < std::ssize(groups_); ++dropped) {
      if (!groups_[kept].surely_beats(groups_[dropped])) return false;
    }
  }
  for (auto place = chosen_.begin(); place != chosen_.end(); ++place) {
    const auto is_beaten = [&](int64_t id) { return experts_[*place].surely_beats(experts_[id]); };
    if (!std::all_of(place + 1, chosen_.end(), is_beaten) ||
        !std::ranges::all_of(passed_over_, is_beaten))
      return false;
  }
  return true;
}

std::optional<std::string> Routing::objection_to(std::span<const int64_t> ids) const {
  const auto expert = [](int64_t id) { return "expert " + std::to_string(id); };
  std::set<int64_t> taken;
  std::set<int64_t> kept;
  for (const int64_t id : ids) {
    if (!within(id, std::ssize(experts_))) return expert(id) + " does not exist";
    for (const int64_t earlier : taken) {
      if (experts_[id].surely_beats(experts_[earlier]))
        return expert(id) + " must come before " + expert(earlier);
    }
    if (!taken.insert(id).second) return expert(id) + " is chosen twice";
    kept.insert(group_of(id));
  }
  // A group cannot have been kept if it has an expert that would then have been chosen.
  std::set<int64_t> barred;
  for (const Contender& other : experts_) {
    const auto is_beaten = [&](int64_t id) { return other.surely_beats(experts_[id]); };
    if (taken.contains(other.id) || std::ranges::none_of(ids, is_beaten)) continue;
    if (kept.contains(group_of(other.id)))
      return expert(other.id) + " is passed over for a worse one";
    barred.insert(group_of(other.id));
  }
  for (const Contender& group : groups_) {
    if (std::ssize(kept) < args_.kept_groups() && !barred.contains(group.id)) kept.insert(group.id);
  }
  if (std::ssize(kept) != args_.kept_groups())
    return "no choice of topk_group groups gives these experts";
  for (const Contender& dropped : groups_) {
    const auto is_beaten = [&](const Contender& group) {
      return kept.contains(group.id) && dropped.surely_beats(group);
    };
    if (!kept.contains(dropped.id) && std::ranges::any_of(groups_, is_beaten))
      return "group " + std::to_string(dropped.id) + " is passed over for a worse one";
  }
  return std::nullopt;
}

std::vector<Estimate> Routing::weights_of(std::span<const int64_t> ids) const {
  double sum = 0;
  double sum_error = 0;
  for (const int64_t id : ids) {
    sum += activations_[id];
    sum_error += activation_errors_[id] + kFloatRounding * sum;
  }
  const double factor = static_cast<float>(args_.routed_scaling_factor);
  const double scale = args_.apply_routed_scaling_factor_on_output ? factor : 1;
  std::vector<Estimate> weights;
  for (const int64_t id : ids) {
    double weight = activations_[id];
    double error = activation_errors_[id];
    if (args_.renormalize) {
      if (sum != 0) weight /= sum;
      error = sum_error < sum / 2 ? (error + weight * sum_error) / (sum - sum_error)
                                  : Estimate::kInfinity;
    }
    error = scale * (error + 8 * kFloatRounding * weight) + FLT_MIN;
    // Where float32 may lose the sum, a kernel may give any number or NaN.
    weights.push_back(std::isfinite(error)
                          ? rounded_estimate(DType::kFloat32, scale * weight, error)
                          : Estimate{.exact = scale * weight, .bound = error, .overflow = NAN});
  }
  weights.resize(args_.topk, rounded_estimate(DType::kFloat32, scale / factor,
                                              4 * kFloatRounding * scale / factor));
  return weights;
}

}  // namespace kvassay::reference
