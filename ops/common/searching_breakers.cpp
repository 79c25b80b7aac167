#include "ops/common/searching_breakers.h"

#include <algorithm>
#include <cmath>

#include "harness/generation/tensor_breakers.h"
#include "harness/generation/views.h"
#include "harness/judging/screening.h"
#include "harness/specs/limits_argument.h"
#include "harness/specs/op.h"
#include "harness/specs/parameter.h"

namespace kvassay::ops {
namespace {

Target target_of(const Parameter& parameter) {
  return {.argument = std::string(parameter.name),
          .is_list = parameter.type == Parameter::Type::kList,
          .any_strides = true,
          .has_contiguous_rows = parameter.traits.alignment > 0};
}

// Returns the standard breakers for a tensor, as the hand-written ops use them.
std::vector<Breaker> usual_breakers(const Op& op, const Parameter& parameter) {
  const Target target = target_of(parameter);
  TensorBreakers::Targets others;
  for (const Parameter& other : op.parameters()) {
    if (other.type == Parameter::Type::kTensor && &other != &parameter &&
        other.traits.is_on_host == parameter.traits.is_on_host)
      others.push_back(target_of(other));
  }
  Breakers breakers(op.name());
  TensorBreakers tensors(breakers, "");
  tensors.rank({target});
  tensors.dtype({target});
  tensors.shape({target});
  tensors.length({target});
  tensors.contiguous({target});
  tensors.self_overlap(target);
  parameter.traits.is_on_host ? tensors.on_host({target}) : tensors.device({target}, target);
  tensors.safe_to_launch(
      {.first = target, .inputs = others, .outputs = {target}, .has_status = false});
  std::vector<Breaker> all = breakers.take();
  std::erase_if(all, [&](const Breaker& each) {
    return !each.rule.starts_with(breakers.op() + "." + target.argument + ".");
  });
  return all;
}

// Changes an extent in every tensor that shares it, so that their shapes still agree.
void change_shared_extent(Case& call, const std::string& name, Draw& draw) {
  const Integers& shape = call.tensor(name).shape;
  const int64_t old = shape[draw.below(std::ssize(shape))];
  const int64_t extent = draw.pick({old + 1, 0});
  for (auto& [other, value] : call.args) {
    auto* tensor = std::get_if<TensorData>(&value);
    if (tensor == nullptr) continue;
    Integers changed = tensor->shape;
    std::ranges::replace(changed, old, extent);
    tensor->reshape(changed);
  }
}

void change_shared_dtype(Case& call, const std::string& name, Draw& draw) {
  const DType old = call.tensor(name).dtype;
  const DType dtype = kDTypes.at(draw.below(kDTypes.size())).dtype;
  for (auto& [other, value] : call.args) {
    auto* tensor = std::get_if<TensorData>(&value);
    if (tensor != nullptr && tensor->dtype == old) tensor->convert(dtype);
  }
}

// The tensors lose their rows first, so that the call takes no memory.
void make_an_extent_huge(Case& call, const std::string& name, Draw& draw) {
  const int64_t rows = call.tensor(name).length();
  for (auto& [other, value] : call.args) {
    auto* tensor = std::get_if<TensorData>(&value);
    if (tensor == nullptr || tensor->shape.empty() || tensor->length() != rows) continue;
    Integers shape = tensor->shape;
    shape[0] = 0;
    if (other == name) shape[draw.between(1, std::ssize(shape) - 1)] = (1 << 24) + 1;
    *tensor = TensorData::filled(tensor->dtype, shape);
  }
}

void attack_tensor(Case& call, const Parameter& parameter, const std::string& check, Draw& draw) {
  const std::string name(parameter.name);
  const bool is_list = parameter.type == Parameter::Type::kList;
  if (!is_list && !call.has(name) && name != kStatus)
    return call.set(name, TensorData::filled(DType::kFloat32, {1}));
  if (!is_list && call.has(name) && call.tensor(name).shape.empty()) call.tensor(name).reshape({1});
  if (check == "head_limit") return make_an_extent_huge(call, name, draw);
  const std::vector<Breaker> usual = usual_breakers(op_of(call), parameter);
  const auto same = std::ranges::find_if(
      usual, [&](const Breaker& each) { return each.rule.ends_with("." + check); });
  if (same != usual.end()) return void(same->apply(call, draw));
  const int64_t style = !is_list && call.has(name) ? draw.below(6) : -1;
  if (style == 0 && parameter.traits.has_default) return call.erase(name);
  if (style == 1) return change_shared_extent(call, name, draw);
  if (style == 2) return change_shared_dtype(call, name, draw);
  usual[draw.below(std::ssize(usual))].apply(call, draw);
}

void attack_integers(Case& call, const std::string& name, Draw& draw) {
  Integers values = call.has(name) ? std::get<Integers>(call.args.at(name)) : Integers();
  if (values.empty() || draw.one_in(2)) {
    values.resize(draw.pick({0, std::ssize(values) + 1, std::ssize(values) / 2}), 1);
  } else {
    values[draw.below(std::ssize(values))] = draw.pick({0, -1, kInt32Max + 1});
  }
  call.set(name, values);
}

}  // namespace

void attack(Case& call, const std::string& argument, const std::string& check, Draw& draw) {
  using Type = Parameter::Type;
  const Parameter& parameter = *op_of(call).find_parameter(argument);
  add_results(call);
  if (parameter.type == Type::kTensor || parameter.type == Type::kList)
    return attack_tensor(call, parameter, check, draw);
  if (parameter.traits.has_default && call.has(argument) && draw.one_in(6))
    return call.erase(argument);
  if (parameter.type == Type::kIntegers) return attack_integers(call, argument, draw);
  if (parameter.type == Type::kReal)
    return call.set(argument, draw.pick<double>({-1, 0, 0.5, 10000, INFINITY, 1e39}));
  if (parameter.type == Type::kChoice && parameter.takes_any_index)
    return call.set(argument, draw.pick({-1, std::ssize(parameter.choices), int64_t{1} << 32}));
  if (parameter.type != Type::kInteger) return;
  const int64_t old = call.has(argument) ? call.integer(argument) : 1;
  call.set(argument, draw.pick({-1, 0, old - 1, old + 1, 2 * old + 3, 33, 65, kInt32Max + 1,
                                kInt64Min, kInt64Max}));
}

void add_searching_breakers(const std::vector<Rule>& rules, Breakers& breakers) {
  for (const Rule& rule : rules) {
    const std::string name = rule.id.substr(breakers.op().size() + 1);
    const auto search = [&rule, name](Case& call, Draw& draw) -> Message {
      if (draw.one_in(2)) set_limits(call, Limits::kSglang);
      attack(call, name.substr(0, name.find('.')), name.substr(name.find('.') + 1), draw);
      const std::optional<Error> error = screen(call).refusal;
      return error && error->rule() == rule.id ? Message(error->what()) : std::nullopt;
    };
    breakers.add(name, search, rule.kind);
  }
}

}  // namespace kvassay::ops
