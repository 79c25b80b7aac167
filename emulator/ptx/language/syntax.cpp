#include "emulator/ptx/language/syntax.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <ranges>

#include "emulator/ptx/language/not_supported.h"
#include "emulator/ptx/language/operands.h"

namespace kvassay::emulator::ptx {
namespace {

constexpr size_t kMostElements = size_t{1} << 32;
constexpr size_t kLargestAlignment = 1 << 16;
constexpr size_t kLongTextBytes = 1 << 20;

std::optional<Variable::Space> space_named(std::string_view directive) {
  using enum Variable::Space;
  static const std::map<std::string_view, Variable::Space> spaces{
      {".reg", kRegister},  {".param", kParameter}, {".local", kLocal},
      {".shared", kShared}, {".global", kGlobal},   {".const", kGlobal}};
  const auto found = spaces.find(directive);
  return found != spaces.end() ? std::optional(found->second) : std::nullopt;
}

void append_flat(Operand value, std::vector<Operand>& values) {
  if (value.kind != Operand::Kind::kList) return values.push_back(std::move(value));
  for (Operand& item : value.items) append_flat(std::move(item), values);
}

class Parser {
 public:
  Parser(Tokens tokens, Syntax& syntax) : tokens_(tokens), syntax_(syntax) {}

  void read_module(bool defers_kernels) {
    defers_kernels_ = defers_kernels;
    while (!tokens_.peek().empty()) read_directive();
  }

  std::vector<Statement> read_body() {
    location_ = 0;
    tokens_.expect("{");
    std::vector<Statement> body{Brace::kOpening};
    for (int depth = 1; depth > 0;) {
      if (tokens_.peek().empty()) tokens_.refuse("`}`");
      if (tokens_.peek() == "{" || tokens_.peek() == "}") {
        const bool opens = tokens_.take() == "{";
        body.emplace_back(opens ? Brace::kOpening : Brace::kClosing);
        depth += opens ? 1 : -1;
      } else if (tokens_.take_if(".pragma")) {
        tokens_.skip_past(";");
      } else if (space_named(tokens_.peek())) {
        for (Variable& variable : read_variables()) body.emplace_back(std::move(variable));
      } else if (!tokens_.take_if(";") && !read_debugging_directive()) {
        body.push_back(read_operation_or_label());
      }
    }
    return body;
  }

 private:
  void read_directive() {
    if (tokens_.take_if(".version")) {
      tokens_.take();
    } else if (tokens_.take_if(".target")) {
      const std::string_view target = tokens_.take_name();
      std::from_chars(target.begin() + (target.find('_') + 1), target.end(), syntax_.architecture);
      while (tokens_.take_if(",")) tokens_.take();
    } else if (tokens_.take_if(".address_size")) {
      tokens_.expect("64");
    } else if (tokens_.take_if(".section")) {
      tokens_.skip_past("}");
    } else if (tokens_.take_if(".pragma")) {
      tokens_.skip_past(";");
    } else if (!read_debugging_directive()) {
      const bool is_external = tokens_.take_if(".extern");
      while (tokens_.take_if(".visible") || tokens_.take_if(".weak") ||
             tokens_.take_if(".common")) {
      }
      if (tokens_.peek() == ".entry" || tokens_.peek() == ".func") return read_function();
      for (Variable& variable : read_variables()) {
        variable.is_external = is_external;
        syntax_.variables.push_back(std::move(variable));
      }
    }
  }

  using Position = std::array<uint64_t, 3>;  // A file, a line and a column.

  Position read_position() {
    return {read_integer(tokens_), read_integer(tokens_), read_integer(tokens_)};
  }

  bool read_debugging_directive() {
    if (tokens_.take_if(".file")) {
      const auto index = static_cast<int>(read_integer(tokens_));
      const std::string_view quoted = tokens_.take();
      if (quoted.size() >= 2) syntax_.files[index] = quoted.substr(1, quoted.size() - 2);
      while (tokens_.take_if(",")) read_integer(tokens_);
      return true;
    }
    // LLVM counts each line of inline assembly as one more line of the source.
    const bool is_misplaced = tokens_.is_in_inline_assembly();
    if (!tokens_.take_if(".loc")) return false;
    const Position position = read_position();
    Location location{static_cast<int>(position[0]), static_cast<int>(position[1])};
    while (tokens_.take_if(",")) {
      if (tokens_.take() != "inlined_at") {
        read_operand(tokens_);
        continue;
      }
      const Position caller = read_position();
      if (!latest_at_.contains(caller))
        add_location(caller, {static_cast<int>(caller[0]), static_cast<int>(caller[1])});
      location.caller = latest_at_.at(caller);
    }
    // Line 0 is for code that stands for no one line. The line before it is the best guess.
    if (location.line != 0 && !is_misplaced) add_location(position, location);
    return true;
  }

  void add_location(const Position& position, Location location) {
    location_ = latest_at_[position] = static_cast<uint32_t>(syntax_.locations.size());
    syntax_.locations.push_back(location);
  }

  size_t read_count() {
    const uint64_t count = read_integer(tokens_);
    if (count >= kMostElements) tokens_.refuse("what follows a smaller count");
    return count;
  }

  // All that stands before a variable's name.
  Variable read_description() {
    const std::optional<Variable::Space> space = space_named(tokens_.peek());
    if (!space) tokens_.refuse("a declaration");
    tokens_.take();
    Variable variable{*space};
    bool is_about_pointee = false;
    while (tokens_.is_at_directive()) {
      const std::string_view word = tokens_.take().substr(1);
      is_about_pointee |= word == "ptr";
      if (word == "align") {
        const size_t alignment = read_count();
        if (!std::has_single_bit(alignment) || alignment > kLargestAlignment)
          tokens_.refuse("what follows an alignment");
        if (!is_about_pointee) variable.alignment = alignment;
      } else if (word == "attribute") {
        tokens_.skip_past(")");
      } else if (word == "v2" || word == "v4") {
        variable.elements = word[1] - '0';
      } else if (variable.type == nullptr) {
        variable.type = Type::find(word);
      }
    }
    // It may never be used. A register of such a type is refused when it is.
    if (variable.type == nullptr) return variable;
    variable.alignment = std::max(variable.alignment, variable.bytes());
    return variable;
  }

  Variable read_declarator(Variable variable) {
    if (variable.type == nullptr && variable.space != Variable::Space::kRegister)
      tokens_.refuse("what follows a known type");
    variable.name = tokens_.take_name();
    if (tokens_.take_if("<")) {
      variable.numbered = read_count();
      tokens_.expect(">");
    }
    while (tokens_.take_if("[")) {
      variable.elements *= tokens_.peek() == "]" ? 0 : read_count();
      if (variable.elements >= kMostElements) tokens_.refuse("what follows a smaller count");
      tokens_.expect("]");
    }
    if (tokens_.take_if("=")) append_flat(read_operand(tokens_), variable.values);
    variable.elements = std::max(variable.elements, variable.values.size());
    return variable;
  }

  std::vector<Variable> read_variables() {
    const Variable description = read_description();
    std::vector<Variable> variables;
    do variables.push_back(read_declarator(description));
    while (tokens_.take_if(","));
    tokens_.expect(";");
    return variables;
  }

  std::vector<Variable> read_parameters() {
    std::vector<Variable> parameters;
    if (!tokens_.take_if("(")) return parameters;
    while (!tokens_.take_if(")")) {
      if (!parameters.empty()) tokens_.expect(",");
      parameters.push_back(read_declarator(read_description()));
    }
    return parameters;
  }

  void read_function() {
    Function function;
    function.is_kernel = tokens_.take() == ".entry";
    function.results = read_parameters();
    const std::string_view name = tokens_.take_name();
    function.parameters = read_parameters();
    while (tokens_.is_at_directive()) {
      if (tokens_.take_if(".pragma")) {
        tokens_.skip_past(";");
        continue;
      }
      auto& numbers = function.attributes[tokens_.take().substr(1)] = {1, 1, 1};
      for (uint64_t& number : numbers) {
        if (tokens_.is_at_number()) number = read_count();
        if (!tokens_.take_if(",")) break;
      }
    }
    if (tokens_.take_if(";")) return void(syntax_.functions.try_emplace(name, std::move(function)));
    function.first_line = tokens_.line();
    if (function.is_kernel && defers_kernels_) {
      function.unread_body = tokens_.take_block();
    } else {
      function.body = read_body();
    }
    syntax_.functions[name] = std::move(function);
  }

  Label read_label(std::string_view name) {
    Label label{name};
    if (tokens_.take_if(".branchtargets")) {
      do label.targets.push_back(tokens_.take_name());
      while (tokens_.take_if(","));
    } else if (tokens_.take_if(".callprototype") || tokens_.take_if(".calltargets")) {
      tokens_.skip_past(";");
    }
    return label;
  }

  Statement read_operation_or_label() {
    Operation operation{.text = tokens_.peek(), .location = location_, .line = tokens_.line()};
    try {
      if (tokens_.take_if("@")) operation.guard = read_operand(tokens_);
      operation.text = tokens_.take_name();
      if (!operation.guard && tokens_.take_if(":")) return read_label(operation.text);
      for (const auto word : std::views::split(operation.text, '.'))
        operation.words.emplace_back(word.begin(), word.end());
      while (tokens_.is_at_directive()) operation.words.push_back(tokens_.take().substr(1));
      while (!tokens_.take_if(";")) {
        if (!operation.operands.empty()) tokens_.expect(",");
        operation.operands.push_back(read_operand(tokens_));
      }
    } catch (const NotSupported& problem) {
      operation.problem = problem.what();
      tokens_.skip_past(";");
    }
    return operation;
  }

  Tokens tokens_;
  Syntax& syntax_;
  bool defers_kernels_ = false;
  uint32_t location_ = 0;
  std::map<Position, uint32_t> latest_at_;
};

bool is_library_file(std::string_view path) {
  constexpr std::array kFolders{"-linux/include/", "/cuda/include/", "/cccl/",
                                "/nvidia/cu",      "/include/c++/",  "/triton/language/"};
  return std::ranges::any_of(
      kFolders, [&](const char* folder) { return path.find(folder) != std::string_view::npos; });
}

std::string_view path_of(const Syntax& syntax, const Location& place) {
  return syntax.files.contains(place.file) ? syntax.files.at(place.file) : std::string_view();
}

Location place_to_name(const Syntax& syntax, uint32_t location) {
  Location place = syntax.locations.at(location);
  while (place.caller != 0 && is_library_file(path_of(syntax, place)))
    place = syntax.locations.at(place.caller);
  return place;
}

std::string text_of(const Syntax& syntax, const Location& place) {
  const std::string_view path = path_of(syntax, place);
  return path.empty() ? "" : fmt::format("{}:{}", path.substr(path.rfind('/') + 1), place.line);
}

}  // namespace

Syntax Syntax::parse(std::string_view text) {
  Syntax syntax;
  Parser(Tokens(text), syntax).read_module(text.size() > kLongTextBytes);
  return syntax;
}

void Syntax::read_body(Function& function) {
  function.body = Parser(Tokens(function.unread_body, function.first_line), *this).read_body();
  function.unread_body = {};
}

std::string Syntax::source_line(uint32_t location) const {
  const Location place = place_to_name(*this, location);
  Location outermost = place;
  while (outermost.caller != 0) outermost = locations.at(outermost.caller);
  if (outermost.file == place.file || is_library_file(path_of(*this, outermost)))
    return text_of(*this, place);
  return fmt::format("{} (inlined at {})", text_of(*this, place), text_of(*this, outermost));
}

std::string Syntax::users_line(uint32_t location) const {
  const Location place = place_to_name(*this, location);
  return place.line == 0 || is_library_file(path_of(*this, place)) ? "" : text_of(*this, place);
}

}  // namespace kvassay::emulator::ptx
