#include "emulator/ptx/decoding/symbols.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <ranges>

#include "emulator/ptx/language/not_supported.h"
#include "emulator/runtime/state.h"

namespace kvassay::emulator::ptx {
namespace {

constexpr size_t kMostLocalBytes = 512 << 10;
// A GPU keeps the first kibibyte for itself. A gap after each variable shows an overrun.
constexpr size_t kFirstSharedOffset = 1024;
constexpr size_t kSharedGap = 128;

size_t aligned_up(size_t offset, size_t alignment) {
  return (offset + alignment - 1) / alignment * alignment;
}

size_t next_shared_offset(const Kernel& kernel, size_t alignment) {
  if (kernel.shared_variables.empty()) return aligned_up(kFirstSharedOffset, alignment);
  const Extent last = kernel.shared_variables.back();
  // Code that casts an array to wider values relies on the alignment that a GPU happens to give it.
  return aligned_up(last.offset + last.bytes + kSharedGap, std::max<size_t>(alignment, 16));
}

using SpecialValue = uint64_t (*)(const ThreadPlace&);

#define KVASSAY_SPECIAL(name, value) \
  {name, []([[maybe_unused]] const ThreadPlace& at) -> uint64_t { return value; }}
#define KVASSAY_SPECIAL_XYZ(name, member)                                           \
  KVASSAY_SPECIAL(name ".x", at.member.x), KVASSAY_SPECIAL(name ".y", at.member.y), \
      KVASSAY_SPECIAL(name ".z", at.member.z)

Mask own_lane(const ThreadPlace& place) { return Mask{1} << place.index % kWarpSize; }

const std::map<std::string_view, SpecialValue> special_values{
    KVASSAY_SPECIAL_XYZ("%tid", thread), KVASSAY_SPECIAL_XYZ("%ntid", block_size),
    KVASSAY_SPECIAL_XYZ("%ctaid", block), KVASSAY_SPECIAL_XYZ("%nctaid", grid_size),
    // Each block is a cluster by itself.
    KVASSAY_SPECIAL_XYZ("%clusterid", block), KVASSAY_SPECIAL_XYZ("%nclusterid", grid_size),
    KVASSAY_SPECIAL("%cluster_ctarank", 0), KVASSAY_SPECIAL("%cluster_nctarank", 1),
    KVASSAY_SPECIAL("%cluster_ctaid.x", 0), KVASSAY_SPECIAL("%cluster_ctaid.y", 0),
    KVASSAY_SPECIAL("%cluster_ctaid.z", 0), KVASSAY_SPECIAL("%cluster_nctaid.x", 1),
    KVASSAY_SPECIAL("%cluster_nctaid.y", 1), KVASSAY_SPECIAL("%cluster_nctaid.z", 1),
    KVASSAY_SPECIAL("%laneid", at.index % kWarpSize),
    KVASSAY_SPECIAL("%warpid", at.index / kWarpSize), KVASSAY_SPECIAL("WARP_SZ", kWarpSize),
    KVASSAY_SPECIAL("%smid", at.block.x % config().multiprocessors),
    KVASSAY_SPECIAL("%nsmid", config().multiprocessors),
    KVASSAY_SPECIAL("%dynamic_smem_size", at.dynamic_shared_bytes),
    // This is where cooperative groups look for the barrier of the whole grid.
    KVASSAY_SPECIAL("%envreg1", at.grid_barrier >> 32),
    KVASSAY_SPECIAL("%envreg2", at.grid_barrier& UINT32_MAX),
    KVASSAY_SPECIAL("%lanemask_eq", own_lane(at)),
    KVASSAY_SPECIAL("%lanemask_lt", own_lane(at) - 1),
    KVASSAY_SPECIAL("%lanemask_le", 2 * own_lane(at) - 1),
    KVASSAY_SPECIAL("%lanemask_ge", ~(own_lane(at) - 1)),
    KVASSAY_SPECIAL("%lanemask_gt", ~(2 * own_lane(at) - 1))};

#undef KVASSAY_SPECIAL_XYZ
#undef KVASSAY_SPECIAL

}  // namespace

void Symbols::close_scope() {
  local_bytes_ = scopes_.back().outer_local_bytes;
  scopes_.pop_back();
}

void Symbols::declare(const Variable& variable) {
  if (variable.space == Variable::Space::kRegister)
    return void(scopes_.back().registers[variable.name] = &variable);
  if (variable.space == Variable::Space::kShared)
    return bind(variable.name, shared_symbol(variable));
  if (variable.space == Variable::Space::kGlobal) return;
  // The arguments of a call lie in local memory too, and are reached by their generic addresses.
  const size_t offset = aligned_up(local_bytes_, variable.alignment);
  local_bytes_ = offset + variable.bytes();
  if (local_bytes_ > kMostLocalBytes)
    throw NotSupported("a thread with over 512 KiB of local memory");
  kernel_.local_bytes = std::max(kernel_.local_bytes, local_bytes_);
  const bool is_argument = variable.space == Variable::Space::kParameter;
  bind(variable.name, {.kind = Symbol::Kind::kVariable,
                       .space = Space::kLocal,
                       .address = offset + (is_argument ? window_of(Space::kLocal) : 0)});
}

void Symbols::declare_kernel_parameter(const Variable& parameter) {
  if (parameter.space != Variable::Space::kParameter)
    throw NotSupported("a kernel's parameter in a register");
  const size_t offset = aligned_up(kernel_.parameter_bytes, parameter.alignment);
  kernel_.parameters.push_back({offset, parameter.bytes()});
  kernel_.parameter_bytes = offset + parameter.bytes();
  bind(parameter.name, {.kind = Symbol::Kind::kVariable,
                        .space = Space::kParameter,
                        .address = window_of(Space::kParameter) + offset});
}

Symbol Symbols::shared_symbol(const Variable& variable) {
  Symbol symbol{.kind = Symbol::Kind::kVariable,
                .space = Space::kShared,
                .is_dynamic_shared = variable.is_external};
  if (variable.is_external) return symbol;
  const auto [entry, is_new] =
      shared_offsets_.try_emplace(&variable, next_shared_offset(kernel_, variable.alignment));
  if (is_new) kernel_.shared_variables.push_back({entry->second, variable.bytes()});
  if (entry->second + variable.bytes() > 2 * kMaxSharedBytes)
    throw NotSupported("more shared memory than a block can have");
  symbol.address = entry->second;
  return symbol;
}

std::optional<Symbol> Symbols::place_register(const Scope& scope, std::string_view name) {
  auto declared = scope.registers.find(name);
  if (declared == scope.registers.end() || declared->second->numbered > 0) {
    const size_t digits = name.find_last_not_of("0123456789") + 1;
    size_t number = 0;
    declared = scope.registers.find(name.substr(0, digits));
    if (declared == scope.registers.end() ||
        std::from_chars(name.data() + digits, name.data() + name.size(), number).ec !=
            std::errc() ||
        number >= declared->second->numbered)
      return std::nullopt;
  }
  const Variable& variable = *declared->second;
  if (variable.type == nullptr || variable.elements != 1)
    throw NotSupported(fmt::format("the type of the register {}", name));
  if (variable.type->kind == Type::Kind::kPredicate)
    return Symbol{.kind = Symbol::Kind::kPredicate, .predicate = new_predicate()};
  const Register placed = new_register(variable.type->width() == 64);
  thought_written_.insert(key_of(placed));
  return Symbol{Symbol::Kind::kRegister, placed};
}

Symbol Symbols::find(std::string_view name) {
  for (Scope& scope : std::views::reverse(scopes_)) {
    if (const auto known = scope.names.find(name); known != scope.names.end()) return known->second;
    if (const std::optional<Symbol> placed = place_register(scope, name))
      return scope.names.emplace(name, *placed).first->second;
  }
  return find_outside_function(name);
}

Symbol Symbols::find_outside_function(std::string_view name) {
  if (const auto special = special_values.find(name); special != special_values.end()) {
    kernel_.uses_cluster |= name.find("cluster") != std::string_view::npos;
    const auto [entry, is_new] =
        special_registers_.try_emplace(name, Symbol{Symbol::Kind::kRegister});
    if (is_new) {
      entry->second.value = new_register(/*is_wide=*/false);
      kernel_.special_registers.emplace_back(entry->second.value, special->second);
    }
    return entry->second;
  }
  if (const auto global = globals_.find(name); global != globals_.end())
    return {.kind = Symbol::Kind::kVariable, .address = global->second};
  for (const Variable& variable : kernel_.syntax->variables) {
    if (variable.name == name && variable.space == Variable::Space::kShared)
      return shared_symbol(variable);
  }
  throw NotSupported(fmt::format("the name {}", name));
}

Register Symbols::new_register(bool is_wide) {
  return {(is_wide ? kernel_.wide_registers : kernel_.narrow_registers)++, is_wide};
}

Predicate Symbols::carry() {
  if (!carry_) carry_ = new_predicate();
  return *carry_;
}

Register Symbols::constant(bool is_wide, uint64_t value, bool follows_shared_variables) {
  const auto [entry, is_new] = constants_.try_emplace({is_wide, value, follows_shared_variables});
  if (is_new) entry->second = new_register(is_wide);
  return entry->second;
}

void Symbols::note_read(Register which) {
  if (written_in_stretch_[key_of(which)] != stretch_ && thought_written_.erase(key_of(which)) > 0)
    kernel_.maybe_unwritten.push_back(which);
}

void Symbols::finish() {
  kernel_.dynamic_shared_offset = next_shared_offset(kernel_, kFirstSharedOffset);
  for (const auto& [key, constant] : constants_) {
    const auto [is_wide, value, follows_shared_variables] = key;
    kernel_.constants.emplace_back(
        constant, value + (follows_shared_variables ? kernel_.dynamic_shared_offset : 0));
  }
}

}  // namespace kvassay::emulator::ptx
