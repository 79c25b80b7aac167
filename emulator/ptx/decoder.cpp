#include "emulator/ptx/decoder.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <ranges>

#include "emulator/ptx/instructions/families.h"
#include "emulator/ptx/instructions/memory_modifiers.h"
#include "emulator/ptx/language/not_supported.h"

namespace kvassay::emulator::ptx {
namespace {

constexpr size_t kMostInstructions = 1 << 22;
constexpr size_t kDeepestCall = 64;

constexpr std::array kFamilies{decode_move,
                               decode_integer_arithmetic,
                               decode_float_arithmetic,
                               decode_bit_operation,
                               decode_comparison,
                               decode_conversion,
                               decode_memory_access,
                               decode_atomic,
                               decode_async_copy,
                               decode_collective,
                               decode_barrier,
                               decode_matrix_operation,
                               decode_bulk_copy,
                               decode_tensor_map,
                               decode_memory_barrier,
                               decode_opaque_fragments,
                               decode_warpgroup_product};

const Operation end_of_kernel{"exit"};

Action refusal(const Operation& operation, std::string_view problem) {
  return [&operation, why = std::string(problem)](Warp& warp, Mask /*active*/) {
    throw NotSupported(fmt::format("`{}` at {}{}{}", operation.text,
                                   warp.block().kernel().source_line(warp.pc()),
                                   why.empty() ? "" : ", for ", why));
  };
}

Action failed_assertion(const Symbol& text) {
  return [text](Warp& warp, Mask active) {
    const int lane = std::countr_zero(active);
    const uint64_t address =
        load_bits(Accesses(warp, Space::kGeneric, 8).read(lane, text.address), 8);
    const Interval usable = usable_bytes_around(address);
    const std::string_view bytes(std::bit_cast<const char*>(address),
                                 usable.holds(address) ? usable.end - address : 0);
    warp.fault(lane, "a failed assertion", std::string(bytes.substr(0, bytes.find('\0'))));
  };
}

class Decoder {
 public:
  Decoder(Kernel& kernel, const GlobalAddresses& globals)
      : kernel_(kernel), symbols_(kernel, globals) {}

  void decode() {
    symbols_.open_scope();
    for (const Variable& parameter : kernel_.function->parameters)
      symbols_.declare_kernel_parameter(parameter);
    decode_body(*kernel_.function);
    kernel_.code.push_back({.flow = Instruction::Flow::kExit, .operation = &end_of_kernel});
    for (Instruction& instruction : kernel_.code) {
      if (instruction.flow == Instruction::Flow::kBranch)
        instruction.target = label_places_[instruction.target];
    }
    symbols_.finish();
  }

 private:
  // Labels are numbered, and a branch holds that number until all places are known.
  struct NamedLabel {
    uint32_t number;
    const Label* syntax;
  };
  struct Call {
    const Function* function;
    uint32_t end;
    std::vector<std::map<std::string_view, NamedLabel>> labels = {};  // Of each open scope.
  };

  uint32_t new_label() {
    label_places_.push_back(0);
    return static_cast<uint32_t>(label_places_.size() - 1);
  }

  void place_label(uint32_t number) {
    label_places_[number] = static_cast<uint32_t>(kernel_.code.size());
    symbols_.begin_stretch();
  }

  NamedLabel find_label(std::string_view name) const {
    for (const auto& scope : std::views::reverse(calls_.back().labels)) {
      if (scope.contains(name)) return scope.at(name);
    }
    throw NotSupported(fmt::format("the label {}", name));
  }

  // The labels of each scope, in the order in which the scopes open.
  std::deque<std::map<std::string_view, NamedLabel>> labels_in(const Function& function) {
    std::deque<std::map<std::string_view, NamedLabel>> scopes;
    std::vector<size_t> open;
    for (const Statement& statement : function.body) {
      if (const auto* label = std::get_if<Label>(&statement))
        scopes[open.back()].insert({label->name, {new_label(), label}});
      const auto* brace = std::get_if<Brace>(&statement);
      if (brace == nullptr) continue;
      *brace == Brace::kOpening ? open.push_back(scopes.size()) : open.pop_back();
      if (*brace == Brace::kOpening) scopes.emplace_back();
    }
    return scopes;
  }

  void decode_body(const Function& function) {
    auto scopes = labels_in(function);
    calls_.push_back({&function, new_label()});
    for (const Statement& statement : function.body) {
      if (const auto* operation = std::get_if<Operation>(&statement)) {
        decode_operation(*operation);
      } else if (const auto* variable = std::get_if<Variable>(&statement)) {
        symbols_.declare(*variable);
      } else if (const auto* label = std::get_if<Label>(&statement)) {
        place_label(find_label(label->name).number);
      } else if (std::get<Brace>(statement) == Brace::kOpening) {
        symbols_.open_scope();
        calls_.back().labels.push_back(std::move(scopes.front()));
        scopes.pop_front();
      } else {
        symbols_.close_scope();
        calls_.back().labels.pop_back();
      }
    }
    place_label(calls_.back().end);
    calls_.pop_back();
  }

  void decode_operation(const Operation& operation) {
    if (kernel_.code.size() > kMostInstructions)
      throw NotSupported("a kernel of over 2^22 instructions");
    kernel_.uses_cluster |= std::ranges::any_of(
        operation.words, [](std::string_view word) { return word == "mapa" || word == "cluster"; });
    Predicate guard;
    std::optional<Inlining> inlining;
    try {
      Form form(operation, kernel_, symbols_);
      guard = form.instruction.guard;
      if (form.is({"call"})) {
        inlining = decode_call(form);
      } else if (!decode_control(form)) {
        decode_by_family(form);
      }
    } catch (const NotSupported& problem) {
      kernel_.code.push_back(
          {.action = refusal(operation, problem.what()), .guard = guard, .operation = &operation});
    }
    if (inlining) inline_call(operation, guard, *inlining);
  }

  void decode_by_family(Form& form) {
    for (const auto decode_family : kFamilies) {
      if (Action action = decode_family(form))
        return kernel_.code.push_back(form.finish(std::move(action)));
    }
    Form::refuse();
  }

  void add_branch(const Operation* operation, Predicate guard, uint32_t label) {
    kernel_.code.push_back({.guard = guard,
                            .flow = Instruction::Flow::kBranch,
                            .target = label,
                            .operation = operation});
  }

  bool decode_control(Form& form) {
    const Instruction& instruction = form.instruction;
    if (form.is({"bra"})) {
      add_branch(instruction.operation, instruction.guard, find_label(form.operand(0).name).number);
    } else if (form.is({"ret"}) && calls_.size() > 1) {
      add_branch(instruction.operation, instruction.guard, calls_.back().end);
    } else if (form.is({"ret", "exit"})) {
      kernel_.code.push_back({.guard = instruction.guard,
                              .flow = Instruction::Flow::kExit,
                              .operation = instruction.operation});
    } else if (form.is({"brx"})) {
      decode_branch_table(form);
    } else if (form.is({"trap", "brkpt"})) {
      kernel_.code.push_back(form.finish(
          [](Warp& warp, Mask active) { warp.fault(std::countr_zero(active), "a trap"); }));
    } else {
      return false;
    }
    return true;
  }

  // It becomes a comparison and a branch for each of the targets.
  void decode_branch_table(Form& form) {
    const Register index = form.input(0, Type::bits_of(32));
    const Predicate is_taken = symbols_.new_predicate();
    const Instruction& instruction = form.instruction;
    uint32_t value = 0;
    for (const std::string_view target : find_label(form.operand(1).name).syntax->targets) {
      const auto compare = [index, is_taken, guard = instruction.guard, wanted = value++](
                               Warp& warp, Mask active) {
        Mask matches = 0;
        for_each_lane(active, [&](int lane) {
          matches |= Mask{warp.registers.get(index, lane) == wanted} << lane;
        });
        warp.registers.store(is_taken, matches & warp.registers.get(guard), active);
      };
      kernel_.code.push_back({.action = compare, .operation = instruction.operation});
      add_branch(instruction.operation, is_taken, find_label(target).number);
    }
  }

  // The function's parameters and results are the caller's own variables.
  struct Inlining {
    const Function* function;
    Symbols::Scope arguments;
  };

  std::optional<Inlining> decode_call(Form& form) {
    form.ignore({"uni"});
    const size_t place = form.operand(0).kind == Operand::Kind::kList ? 1 : 0;
    const std::string_view name = form.operand(place).name;
    const std::vector<Operand> results = place == 1 ? form.items(0) : std::vector<Operand>();
    const std::vector<Operand> arguments =
        form.operand_count() > place + 1 ? form.items(place + 1) : std::vector<Operand>();
    if (name == "vprintf" || (name == "__assertfail" && !arguments.empty())) {
      kernel_.code.push_back(form.finish(
          name == "vprintf" ? do_nothing : failed_assertion(symbols_.find(arguments[0].name))));
      return std::nullopt;
    }
    const auto found = kernel_.syntax->functions.find(name);
    if (found == kernel_.syntax->functions.end()) throw NotSupported("a call through a pointer");
    const Function& function = found->second;
    Inlining inlining{&function, {}};
    if (function.body.empty())
      throw NotSupported(fmt::format("a call of {}, which is not in its file", name));
    if (calls_.size() > kDeepestCall || std::ranges::count(calls_, &function, &Call::function) > 0)
      throw NotSupported("a recursive call");
    for (const auto& [declared, given] :
         {std::pair{&function.results, &results}, {&function.parameters, &arguments}}) {
      if (declared->size() != given->size()) Form::refuse();
      for (size_t i = 0; i < given->size(); ++i)
        inlining.arguments.names.emplace((*declared)[i].name, symbols_.find((*given)[i].name));
    }
    return inlining;
  }

  void inline_call(const Operation& call, Predicate guard, const Inlining& inlining) {
    const uint32_t after = new_label();
    if (call.guard) add_branch(&call, {guard.index, ~guard.flip}, after);
    std::vector<Symbols::Scope> outer = symbols_.exchange_scopes({inlining.arguments});
    decode_body(*inlining.function);
    symbols_.exchange_scopes(std::move(outer));
    place_label(after);
  }

  Kernel& kernel_;
  Symbols symbols_;
  std::vector<Call> calls_;
  std::vector<uint32_t> label_places_;
};

}  // namespace

Kernel decode_kernel(const Syntax& syntax, std::string_view name, const GlobalAddresses& globals) {
  const auto found = syntax.functions.find(name);
  if (found == syntax.functions.end() || !found->second.is_kernel || found->second.body.empty())
    throw NotSupported(fmt::format("the kernel {}, which is not in its PTX", name));
  const Function& function = found->second;
  Kernel kernel{.syntax = &syntax,
                .function = &function,
                .coverage_seed = std::hash<std::string_view>()(name)};
  Decoder(kernel, globals).decode();
  kernel.name = found->first;
  kernel.has_run.resize(kernel.code.size());
  return kernel;
}

}  // namespace kvassay::emulator::ptx
