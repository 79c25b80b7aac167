// Gives the names in a kernel their registers and their addresses. It throws NotSupported.
#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "emulator/ptx/machine/accesses.h"
#include "emulator/ptx/machine/kernel.h"

namespace kvassay::emulator::ptx {

using GlobalAddresses = std::map<std::string_view, uint64_t>;

struct Symbol {
  enum class Kind : uint8_t { kRegister, kPredicate, kVariable };

  Kind kind;
  Register value = {};
  Predicate predicate = {};
  Space space = Space::kGlobal;
  uint64_t address = 0;            // In its space.
  bool is_dynamic_shared = false;  // Its address counts from the end of the other shared variables.
};

class Symbols {
 public:
  struct Scope {
    std::map<std::string_view, Symbol> names = {};
    std::map<std::string_view, const Variable*> registers =
        {};  // They get a place when first used.
    size_t outer_local_bytes = 0;
  };

  Symbols(Kernel& kernel, const GlobalAddresses& globals) : kernel_(kernel), globals_(globals) {}

  void open_scope() { scopes_.push_back({.outer_local_bytes = local_bytes_}); }
  void close_scope();
  // A function that is being inlined sees none of its caller's names.
  std::vector<Scope> exchange_scopes(std::vector<Scope> scopes) {
    return std::exchange(scopes_, std::move(scopes));
  }

  void declare(const Variable& variable);
  void declare_kernel_parameter(const Variable& parameter);
  void bind(std::string_view name, const Symbol& symbol) {
    scopes_.back().names.insert_or_assign(name, symbol);
  }
  Symbol find(std::string_view name);

  Register new_register(bool is_wide);
  Predicate new_predicate() { return {kernel_.predicates++}; }
  Predicate carry();
  Register constant(bool is_wide, uint64_t value, bool follows_shared_variables = false);

  // These find the registers that a thread may read before it writes them.
  void note_read(Register which);
  void note_write(Register which) { written_in_stretch_[key_of(which)] = stretch_; }
  void begin_stretch() { ++stretch_; }  // Of instructions that always run one after another.

  void finish();

 private:
  static uint32_t key_of(Register which) { return 2 * which.index + which.is_wide; }
  std::optional<Symbol> place_register(const Scope& scope, std::string_view name);
  Symbol shared_symbol(const Variable& variable);
  Symbol find_outside_function(std::string_view name);

  Kernel& kernel_;
  const GlobalAddresses& globals_;
  std::vector<Scope> scopes_;
  size_t local_bytes_ = 0;
  std::map<const Variable*, size_t> shared_offsets_;
  std::map<std::string_view, Symbol> special_registers_;
  std::map<std::tuple<bool, uint64_t, bool>, Register> constants_;
  std::optional<Predicate> carry_;

  uint32_t stretch_ = 1;
  std::unordered_map<uint32_t, uint32_t> written_in_stretch_;  // By register.
  std::unordered_set<uint32_t>
      thought_written_;  // The declared registers that need no junk so far.
};

}  // namespace kvassay::emulator::ptx
