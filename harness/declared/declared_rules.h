// The rules of a declared op: those that its declaration implies, and the user's own.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "core/rules.h"
#include "harness/declared/spec.h"
#include "harness/generation/breakers.h"

namespace kvassay::harness {

class DeclaredRules {
 public:
  // Throws FileError if no call can break one of the user's rules.
  explicit DeclaredRules(const Spec& spec);
  DeclaredRules(const DeclaredRules&) = delete;
  DeclaredRules& operator=(const DeclaredRules&) = delete;

  const std::vector<Rule>& rules() const { return rules_; }
  const std::vector<Breaker>& breakers() const { return breakers_; }
  // Returns the error of the first rule that the call breaks. No rule reads a tensor's values.
  std::optional<Error> find_error(const Case& call) const;

 private:
  // Gives the error's message if the call breaks the rule.
  using Check = std::function<Message(const Case&, const Sizes&)>;
  // Changes a valid call in a way that often breaks the rule.
  using Attack = std::function<void(Case&, Draw&)>;

  void add(const std::string& name, ErrorKind kind, std::string wording, Check check,
           Attack attack);
  void add_rank_and_dtype(const TensorSpec& tensor);
  void add_shape(const TensorSpec& tensor);
  void add_own(const OwnRule& rule);
  void add_value(const SizeSpec& size);
  void add_value(const RealSpec& real);

  const Spec& spec_;
  std::vector<Rule> rules_;
  std::vector<Check> checks_;
  std::vector<Breaker> breakers_;
};

// Decides at random whether to make a call of this cost. A rule's boundary may lie at a large size,
// and such calls are allowed only so often that they take about as much time as all the others.
bool can_afford(int64_t cost, Draw& draw);

}  // namespace kvassay::harness
