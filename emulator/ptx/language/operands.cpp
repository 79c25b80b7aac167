#include "emulator/ptx/language/operands.h"

#include <bit>
#include <charconv>

namespace kvassay::emulator::ptx {
namespace {

constexpr int kDeepestOperand = 16;

bool parse_whole(std::string_view text, auto& value, auto... base) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base...);
  return error == std::errc() && end == text.end();
}

Operand read_number(Tokens& tokens) {
  using enum Operand::Kind;
  const bool is_negative = tokens.take_if("-");
  if (!tokens.is_at_number()) tokens.refuse("a number");
  std::string_view text = tokens.peek();
  if (text.ends_with('U')) text.remove_suffix(1);
  const char form = text.size() > 2 && text[0] == '0' ? static_cast<char>(text[1] | ' ') : '\0';
  Operand number{form == 'f' ? kSingle : form == 'd' ? kDouble : kInteger};
  bool is_read = false;
  if (form == 'x' || form == 'f' || form == 'd' || form == 'b') {
    is_read = parse_whole(text.substr(2), number.value, form == 'b' ? 2 : 16);
  } else if (text.find_first_of(".eE") != std::string_view::npos) {
    double real = 0;
    is_read = parse_whole(text, real);
    number = {.kind = kDouble, .value = std::bit_cast<uint64_t>(real)};
  } else {
    is_read = parse_whole(text, number.value, text[0] == '0' ? 8 : 10);
  }
  if (!is_read) tokens.refuse("a number");
  tokens.take();
  if (is_negative) {
    number.value = number.kind == kInteger ? -number.value : number.value ^ uint64_t {
      1
    } << (number.kind == kSingle ? 31 : 63);
  }
  return number;
}

uint64_t read_product(Tokens& tokens) {
  uint64_t product = read_integer(tokens);
  while (tokens.take_if("*")) product *= read_integer(tokens);
  return product;
}

// A name or a number, and the integers that are added to it.
Operand read_sum(Tokens& tokens) {
  Operand sum{Operand::Kind::kName};
  if (tokens.take_if("generic")) {
    tokens.expect("(");
    sum.name = tokens.take_name();
    tokens.expect(")");
  } else if (tokens.is_at_name()) {
    sum.name = tokens.take();
  } else {
    sum = read_number(tokens);
    if (sum.kind != Operand::Kind::kInteger) return sum;
    if (tokens.take_if("*")) sum.value *= read_product(tokens);
  }
  while (tokens.take_if("+") || tokens.peek() == "-") sum.value += read_product(tokens);
  return sum;
}

}  // namespace

uint64_t Operand::literal_as(const Type& type) const {
  if (!type.is_float() || type.count > 1 || (kind == Kind::kSingle && type.bits == 32))
    return value;
  return type.format.encode(kind == Kind::kInteger
                                ? static_cast<double>(static_cast<int64_t>(value))
                                : (kind == Kind::kSingle ? kSingle : kDouble).decode(value));
}

uint64_t read_integer(Tokens& tokens) {
  const Operand number = read_number(tokens);
  if (number.kind != Operand::Kind::kInteger) tokens.refuse("what follows an integer");
  return number.value;
}

Operand read_operand(Tokens& tokens, int depth) {
  if (depth > kDeepestOperand) tokens.refuse("a simpler operand");
  if (tokens.take_if("[")) {
    Operand address = read_sum(tokens);
    address.kind = Operand::Kind::kAddress;
    // A tensor map comes with coordinates.
    if (tokens.take_if(",")) address.items = read_operand(tokens, depth + 1).items;
    tokens.expect("]");
    return address;
  }
  if (tokens.peek() == "{" || tokens.peek() == "(") {
    const std::string_view closing = tokens.take() == "{" ? "}" : ")";
    Operand list{Operand::Kind::kList};
    while (!tokens.take_if(closing)) {
      if (!list.items.empty()) tokens.expect(",");
      list.items.push_back(read_operand(tokens, depth + 1));
    }
    return list;
  }
  const bool is_negated = tokens.take_if("!");
  Operand operand = read_sum(tokens);
  operand.is_negated = is_negated;
  if (tokens.take_if("|")) operand.second_name = tokens.take_name();
  return operand;
}

}  // namespace kvassay::emulator::ptx
