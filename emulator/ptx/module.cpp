#include "emulator/ptx/module.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <deque>

#include "emulator/ptx/decoder.h"
#include "emulator/ptx/language/not_supported.h"
#include "emulator/ptx/machine/launch.h"
#include "emulator/ptx/machine/reached_lines.h"
#include "emulator/runtime/state.h"

namespace kvassay::emulator::ptx {

Module& Module::load(std::string text, bool is_from_triton) {
  static std::deque<Module> modules;
  return modules.emplace_back(std::move(text), is_from_triton);
}

Module::Module(std::string text, bool is_from_triton)
    : text_(std::move(text)), is_from_triton_(is_from_triton), syntax_(Syntax::parse(text_)) {
  for (const auto& [name, function] : syntax_.functions) note_lines_of(syntax_, function);
  for (const Variable& variable : syntax_.variables) {
    if (variable.space != Variable::Space::kGlobal || variable.is_external) continue;
    void* memory = nullptr;
    const size_t bytes = std::max<size_t>(variable.bytes(), 1);
    // Unlike cudaMalloc, this is allowed while a graph is being captured.
    if (cudaMallocAsync(&memory, bytes, nullptr) != cudaSuccess)
      throw NotSupported(
          fmt::format("the variable {}, for which there is too little memory", variable.name));
    std::memset(memory, 0, bytes);
    globals_[variable.name] = reinterpret_cast<uintptr_t>(memory);
  }
  for (const Variable& variable : syntax_.variables) {
    if (variable.space == Variable::Space::kGlobal && globals_.contains(variable.name))
      initialise(variable);
  }
}

// One that holds the address of a function is dropped, so that a kernel that uses it is refused.
void Module::initialise(const Variable& variable) {
  const std::span<std::byte> memory = this->variable(variable.name);
  const size_t bytes = variable.type->width() / 8;
  if (memory.size() < variable.bytes())
    throw NotSupported(fmt::format("two variables called {}", variable.name));
  for (size_t i = 0; i < variable.values.size(); ++i) {
    const Operand& value = variable.values[i];
    if (!value.name.empty() && !globals_.contains(value.name))
      return void(globals_.erase(variable.name));
    const uint64_t bits = value.name.empty() ? value.literal_as(*variable.type)
                                             : globals_.at(value.name) + value.value;
    std::memcpy(memory.data() + i * bytes, &bits, bytes);
  }
}

const Kernel& Module::kernel(std::string_view name) {
  if (const auto known = kernels_.find(name); known != kernels_.end()) return *known->second;
  const auto found = syntax_.functions.find(name);
  if (found != syntax_.functions.end() && !found->second.unread_body.empty()) {
    syntax_.read_body(found->second);
    note_lines_of(syntax_, found->second);
  }
  Kernel decoded = decode_kernel(syntax_, name, globals_);
  decoded.is_from_triton = is_from_triton_;
  return *kernels_.emplace(name, &keep_kernel(std::move(decoded))).first->second;
}

std::span<std::byte> Module::variable(std::string_view name) const {
  if (!globals_.contains(name)) throw NotSupported(fmt::format("the variable {}", name));
  auto* const memory = std::bit_cast<std::byte*>(globals_.at(name));
  return {memory, allocation_around(memory).size()};
}

}  // namespace kvassay::emulator::ptx
