// A PTX module as it is written. Its names are views of the text, which must outlive them.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "emulator/ptx/language/types.h"

namespace kvassay::emulator::ptx {

struct Operand {
  enum class Kind : uint8_t { kName, kInteger, kSingle, kDouble, kAddress, kList };

  uint64_t literal_as(const Type& type) const;  // The bits of a number.

  Kind kind = Kind::kInteger;
  std::string_view name = {};  // An address may have none.
  uint64_t value = 0;          // A number's bits, or what is added to the name.
  bool is_negated = false;
  std::string_view second_name = {};  // After a `|`.
  std::vector<Operand> items = {};    // Of a list, or a tensor's coordinates.
};

// A place in the source from which the PTX was compiled.
struct Location {
  int file = 0;
  int line = 0;
  uint32_t caller = 0;  // The location at which it was inlined, or 0.
};

struct Operation {
  std::string_view text;  // Its name and modifiers, such as "ld.global.u32".
  std::vector<std::string_view> words = {};
  std::optional<Operand> guard = {};
  std::vector<Operand> operands = {};
  uint32_t location = 0;
  int line = 0;              // In the PTX.
  std::string problem = {};  // Why it could not be read.
};

struct Variable {
  enum class Space : uint8_t { kRegister, kParameter, kLocal, kShared, kGlobal };

  size_t bytes() const { return elements * (type->width() / 8); }

  Space space;
  std::string_view name = {};
  const Type* type = nullptr;
  size_t alignment = 1;
  size_t elements = 1;  // It is 0 for an array whose size the launch gives.
  size_t numbered = 0;  // "%r<5>" declares five registers.
  bool is_external = false;
  std::vector<Operand> values = {};
};

struct Label {
  std::string_view name;
  std::vector<std::string_view> targets = {};  // If it names a table of other labels.
};

enum class Brace : uint8_t { kOpening, kClosing };

using Statement = std::variant<Operation, Variable, Label, Brace>;

struct Function {
  bool is_kernel = false;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  // With its outer braces. It is empty if the function is elsewhere, or has not been read yet.
  std::vector<Statement> body;
  std::string_view unread_body;
  int first_line = 0;                                              // Of its body, in the PTX.
  std::map<std::string_view, std::array<uint64_t, 3>> attributes;  // Such as "maxntid".
};

struct Syntax {
  // Throws NotSupported. An operation that cannot be read is kept with its problem.
  // A library of templates holds thousands of kernels, of which a run launches few. So the kernels
  // of a long text are left unread, until `read_body` is called for one.
  static Syntax parse(std::string_view text);
  void read_body(Function& function);

  // "kernel.cu:12". It names the user's line in place of one in a header of CUDA or of Triton.
  // After a line of a helper in another file, it adds the kernel's own line.
  std::string source_line(uint32_t location) const;
  // The first of those lines. It is empty for a line of such a header that no line of the user's
  // has called.
  std::string users_line(uint32_t location) const;

  int architecture = 0;  // 80 for sm_80.
  std::map<std::string_view, Function, std::less<>> functions;
  std::vector<Variable> variables;
  std::vector<Location> locations{1};
  std::map<int, std::string_view> files;
};

}  // namespace kvassay::emulator::ptx
