#include "harness/declared/declared_rules.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "core/arithmetic.h"
#include "core/message.h"
#include "harness/declared/call_generator.h"
#include "harness/declared/call_sizes.h"
#include "harness/declared/size_search.h"
#include "harness/generation/tensors.h"
#include "support/file_error.h"

namespace kvassay::harness {
namespace {

// Returns the tensor that an attack changes, or null if the call lacks it. A result that the
// harness would supply is first added to the call.
TensorData* victim_in(const Spec& spec, const TensorSpec& tensor, Case& call) {
  if (!call.has(tensor.name) && tensor.is_supplied()) {
    call.set(tensor.name,
             unwritten(dtype_in(spec, tensor, call), shape_of(tensor, sizes_of_call(spec, call))));
  }
  return call.has(tensor.name) ? &call.tensor(tensor.name) : nullptr;
}

std::string dtypes_text(const TensorSpec& tensor) {
  if (tensor.dtype_of != tensor.name) return "the dtype of " + tensor.dtype_of;
  std::vector<std::string_view> names(tensor.dtypes.size());
  std::ranges::transform(tensor.dtypes, names.begin(), dtype_name);
  return fmt::format("dtype {}", fmt::join(names, " or "));
}

// A tensor's shape can be wrong only if something else already determines the size of one of its
// axes, such as an earlier tensor or an argument.
bool can_have_wrong_shape(const Spec& spec, const TensorSpec& tensor) {
  return std::ranges::any_of(tensor.axes, [&](const std::string& axis) {
    const auto tells_it = [&](const TensorSpec& other) {
      return other.role != TensorSpec::Role::kOut && other.dim_of(axis).has_value();
    };
    return tensor.role == TensorSpec::Role::kOut || spec.find_size(axis)->argument ||
           std::ranges::count(tensor.axes, axis) > 1 ||
           std::any_of(spec.tensors.data(), &tensor, tells_it);
  });
}

std::string with_sizes(std::string message, const Sizes& sizes) {
  for (const auto& [name, value] : sizes)
    message = replace_all(std::move(message), fmt::format("{{{}}}", name), std::to_string(value));
  return message;
}

// Whether some size that no broken rule depends on is outside its declared range. A kernel may
// refuse the call for that size first, so it need not raise this rule's error.
bool has_another_wrong_size(const Spec& spec, const OwnRule& rule, const Sizes& sizes) {
  return std::ranges::any_of(spec.sizes, [&](const SizeSpec& size) {
    const auto decides_a_rule = [&](const OwnRule& each) {
      return (&each == &rule || !each.holds.holds(sizes)) &&
             std::ranges::count(spec.free_sizes_of(each.holds), size.name) > 0;
    };
    return !size.formula && sizes.contains(size.name) &&
           !size.allowed.contains(sizes.at(size.name)) &&
           std::ranges::none_of(spec.rules, decides_a_rule);
  });
}

// A name in braces that is not a size would stay in the expected message, so every kernel would
// fail.
void require_known_placeholders(const Spec& spec, const OwnRule& rule) {
  const std::string message = rule.message.value_or("");
  for (size_t open = message.find('{'); open != std::string::npos;
       open = message.find('{', open + 1)) {
    const size_t close = message.find('}', open);
    const std::string name = message.substr(open + 1, close - open - 1);
    if (close != std::string::npos && is_identifier(name) && spec.find_size(name) == nullptr)
      throw support::FileError(
          "rules." + rule.name,
          fmt::format("its message has {{{}}}, but the op has no size of that name", name));
  }
}

}  // namespace

bool can_afford(int64_t cost, Draw& draw) {
  return cost <= kMostValuesInACall && draw.one_in(1 + cost / 20'000);
}

DeclaredRules::DeclaredRules(const Spec& spec) : spec_(spec) {
  for (const TensorSpec& tensor : spec.tensors) add_rank_and_dtype(tensor);
  for (const TensorSpec& tensor : spec.tensors) add_shape(tensor);
  // The user's rules come before the declared ranges, so that a call that breaks both gets the
  // user's error.
  for (const OwnRule& rule : spec.rules) add_own(rule);
  for (const SizeSpec& size : spec.sizes) add_value(size);
  for (const RealSpec& real : spec.reals) add_value(real);
}

std::optional<Error> DeclaredRules::find_error(const Case& call) const {
  const Sizes sizes = sizes_of_call(spec_, call);
  for (size_t i = 0; i < rules_.size(); ++i) {
    if (const Message message = checks_[i](call, sizes))
      return Error(rules_[i].id, rules_[i].kind, *message);
  }
  return std::nullopt;
}

void DeclaredRules::add(const std::string& name, ErrorKind kind, std::string wording, Check check,
                        Attack attack) {
  const std::string id = spec_.name + "." + name;
  rules_.push_back({id, kind, std::move(wording)});
  checks_.push_back(std::move(check));
  const auto apply = [this, id, attack = std::move(attack)](Case& call, Draw& draw) -> Message {
    attack(call, draw);
    const std::optional<Error> error = find_error(call);
    return error && error->rule() == id ? Message(error->what()) : std::nullopt;
  };
  breakers_.push_back({id, kind, apply});
}

void DeclaredRules::add_rank_and_dtype(const TensorSpec& tensor) {
  const std::string rank =
      fmt::format("{} must be {}-D, got shape ", tensor.name, tensor.axes.size());
  add(
      tensor.name + ".rank", ErrorKind::kValueError, rank + "{shape}",
      [&tensor, rank](const Case& call, const Sizes& /*sizes*/) -> Message {
        if (!call.has(tensor.name)) return std::nullopt;
        const Integers& shape = call.tensor(tensor.name).shape;
        if (shape.size() == tensor.axes.size()) return std::nullopt;
        return rank + python_tuple(shape);
      },
      [this, &tensor](Case& call, Draw& draw) {
        TensorData* victim = victim_in(spec_, tensor, call);
        if (victim == nullptr) return;
        Integers shape = victim->shape;
        if (shape.empty() || (shape.size() < kMaxRank && draw.one_in(2))) {
          shape.insert(shape.begin() + draw.between(0, std::ssize(shape)), draw.pick({1, 2}));
        } else {
          shape.erase(shape.begin() + draw.below(std::ssize(shape)));
        }
        victim->reshape(shape);
      });

  const std::string dtype = fmt::format("{} must have {}, got ", tensor.name, dtypes_text(tensor));
  add(
      tensor.name + ".dtype", ErrorKind::kValueError, dtype + "{dtype}",
      [this, &tensor, dtype](const Case& call, const Sizes& /*sizes*/) -> Message {
        if (!call.has(tensor.name)) return std::nullopt;
        const DType given = call.tensor(tensor.name).dtype;
        if (given == dtype_in(spec_, tensor, call)) return std::nullopt;
        return dtype + std::string(dtype_name(given));
      },
      [this, &tensor](Case& call, Draw& draw) {
        // Every framework has these, so the kernel can be given them.
        const auto wrong =
            draw.pick<DType>({DType::kUint8, DType::kInt16, DType::kInt32, DType::kInt64,
                              DType::kFloat16, DType::kFloat32, DType::kFloat64});
        TensorData* victim = victim_in(spec_, tensor, call);
        if (victim == nullptr) return;
        victim->straighten();
        victim->convert(wrong);
      });
}

void DeclaredRules::add_shape(const TensorSpec& tensor) {
  if (!can_have_wrong_shape(spec_, tensor)) return;
  const std::string start =
      fmt::format("{} must have shape ({}) = ", tensor.name, fmt::join(tensor.axes, ", "));
  add(
      tensor.name + ".shape", ErrorKind::kValueError, start + "{wanted}, got {shape}",
      [&tensor, start](const Case& call, const Sizes& sizes) -> Message {
        if (!call.has(tensor.name)) return std::nullopt;
        const Integers wanted = shape_of(tensor, sizes);
        const Integers& shape = call.tensor(tensor.name).shape;
        if (shape == wanted) return std::nullopt;
        return fmt::format("{}{}, got {}", start, python_tuple(wanted), python_tuple(shape));
      },
      [this, &tensor](Case& call, Draw& draw) {
        TensorData* victim = victim_in(spec_, tensor, call);
        if (victim == nullptr) return;
        Integers shape = victim->shape;
        int64_t& extent = shape[draw.below(std::ssize(shape))];
        extent = std::max<int64_t>(draw.pick({extent - 1, extent + 1, 1, 2 * extent}), 0);
        victim->reshape(shape);
      });
}

void DeclaredRules::add_own(const OwnRule& rule) {
  require_known_placeholders(spec_, rule);
  const SizeSearch search(spec_, nullptr);
  Draw trials(0, Scale::kSmall);
  const auto can_break = [&](int /*attempt*/) {
    const std::optional<Sizes> valid = search.draw_sizes(trials);
    return valid && search.at_boundary(*valid, rule, /*is_broken=*/true, trials);
  };
  if (std::ranges::none_of(std::views::iota(0, 64), can_break)) {
    throw support::FileError("rules." + rule.name,
                             "no call was found that breaks this rule alone. It may always hold, "
                             "follow from another rule, or break only in a call that is too large");
  }
  const std::string wording = rule.message.value_or(rule.holds.text() + " must hold");
  add(
      rule.name, rule.kind, wording,
      [this, &rule, wording](const Case& /*call*/, const Sizes& sizes) -> Message {
        if (rule.holds.holds(sizes) || has_another_wrong_size(spec_, rule, sizes))
          return std::nullopt;
        return with_sizes(wording, sizes);
      },
      [this, &rule](Case& call, Draw& draw) {
        const SizeSearch narrowed(spec_, draw.bounds());
        const std::optional<Sizes> sizes =
            narrowed.at_boundary(sizes_of_call(spec_, call), rule, /*is_broken=*/true, draw);
        if (!sizes || !can_afford(narrowed.cost(*sizes), draw)) return;
        Case broken = draw_call(spec_, *sizes, draw);
        // An optional tensor that the kernel does not take has already been removed.
        std::erase_if(broken.args, [&](const auto& entry) { return !call.has(entry.first); });
        call.args = std::move(broken.args);
      });
}

void DeclaredRules::add_value(const SizeSpec& size) {
  const bool is_told = size.argument || std::ranges::any_of(spec_.tensors, [&](auto& tensor) {
                         return tensor.role != TensorSpec::Role::kOut && tensor.dim_of(size.name);
                       });
  const bool is_free_flag = size.argument == Parameter::Type::kFlag && size.allowed.list.size() > 1;
  if ((!size.is_listed && !(size.formula && is_told)) || is_free_flag || !size.choices.empty())
    return;
  const std::string start = fmt::format(
      "{} must be {}, got ", is_identifier(size.name) ? size.name : "the extent of an axis",
      size.formula && !size.is_listed ? size.formula->text() : size.allowed.text());
  const auto check = [&size, start](const Case& /*call*/, const Sizes& sizes) -> Message {
    const auto found = sizes.find(size.name);
    if (found == sizes.end()) return std::nullopt;
    const bool is_right = (!size.is_listed || size.allowed.contains(found->second)) &&
                          (!size.formula || size.formula->value(sizes) == found->second);
    return is_right ? std::nullopt : Message(start + std::to_string(found->second));
  };
  const auto attack = [this, &size](Case& call, Draw& draw) {
    Sizes sizes = sizes_of_call(spec_, call);
    const int64_t edge = draw.pick(
        {sizes.at(size.name), size.allowed.at_or_above(0), size.allowed.at_or_below(kInt32Max)});
    sizes[size.name] = saturating_add(edge, draw.pick({-1, 1}));
    if (!size.formula) apply_formulas(spec_, sizes);
    if (!can_afford(SizeSearch(spec_, nullptr).cost(sizes), draw)) return;
    for (const TensorSpec& tensor : spec_.tensors) {
      if (call.has(tensor.name)) call.tensor(tensor.name).reshape(shape_of(tensor, sizes));
    }
    set_size_arguments(spec_, sizes, call);
  };
  add(size.name + ".value", ErrorKind::kValueError, start + "{value}", check, attack);
}

void DeclaredRules::add_value(const RealSpec& real) {
  const std::string start =
      real.listed.empty()
          ? fmt::format("{} must be {} to {}, got ", real.name, real.low, real.high)
          : fmt::format("{} must be {}, got ", real.name, fmt::join(real.listed, ", "));
  add(
      real.name + ".value", ErrorKind::kValueError, start + "{value}",
      [&real, start](const Case& call, const Sizes& /*sizes*/) -> Message {
        const double value = std::get<double>(call.args.at(real.name));
        return real.allows(value) ? std::nullopt : Message(fmt::format("{}{}", start, value));
      },
      [&real](Case& call, Draw& draw) {
        const double width = std::max({real.high - real.low, std::abs(real.high), 1e-3});
        call.set(real.name, draw.pick<double>({real.low - width, real.high + width}));
      });
}

}  // namespace kvassay::harness
