// wgmma. Each of the four warps works out its own 16 rows. The sums are there at once, but shared
// memory is read again at the wait, so that a write to it before then is a race.
#include <charconv>

#include "emulator/ptx/instructions/families.h"
#include "emulator/ptx/instructions/matrix_fragments.h"
#include "emulator/ptx/instructions/memory_modifiers.h"
#include "emulator/ptx/language/not_supported.h"
#include "emulator/ptx/machine/tensor_map.h"

namespace kvassay::emulator::ptx {
namespace {

constexpr uint32_t kUnitBytes = 16;
constexpr uint32_t kDepthBytes = 32;

// A factor in shared memory, as a descriptor gives it. Its lines are the rows of A or the columns
// of B. Unless it is transposed, a line's elements are neighbours in memory.
class SharedFactor {
 public:
  SharedFactor(uint64_t descriptor, bool is_transposed)
      : start_(field(descriptor, 0)),
        leading_(field(descriptor, 16)),
        stride_(field(descriptor, 32)),
        row_bytes_(std::array{16U, 128U, 64U, 32U}.at(descriptor >> 62)),
        is_transposed_(is_transposed) {
    if ((descriptor >> 49 & 7) != 0) throw NotSupported("a matrix descriptor with a base offset");
  }

  // `put` gets a line among the eight, a place along it, and the value there.
  void unpack(Accesses& accesses, const Factor& elements, uint32_t first_line,
              const auto& put) const {
    const Lanes<const std::byte*> units = accesses.read_by_proxy(units_of(first_line), kUnits);
    if (elements.has_half_floats()) return unpack_half_floats(units, elements.type.format, put);
    // Only floats of 16 bits can be transposed.
    const int bytes = elements.type.bits / 8;
    for (size_t unit = 0; unit < kUnits; ++unit) {
      for (size_t i = 0; i < kUnitBytes / bytes; ++i) {
        put(unit % kPiece, unit / kPiece * kUnitBytes / bytes + i,
            elements.value_of(load_bits(units[unit] + i * bytes, bytes)));
      }
    }
  }

  void read_again_at_wait(Warp& warp, uint32_t first_line, uint32_t lines) const {
    warp.products.add([*this, &warp, first_line, lines, pc = warp.pc()] {
      Accesses accesses(warp, Space::kShared, kUnitBytes);
      accesses.blame(pc);
      for (uint32_t line = first_line; line < first_line + lines; line += kPiece)
        accesses.read_as_first_lane(units_of(line), kUnits);
    });
  }

 private:
  static constexpr uint32_t kUnits = kPiece * kDepthBytes / kUnitBytes;

  // The addresses of the units of 16 bytes that make up eight lines. The first eight units hold the
  // first half of each line.
  Lanes<uint64_t> units_of(uint32_t first_line) const {
    const bool is_swizzled = row_bytes_ > kUnitBytes;
    const uint32_t across = 2 * first_line;
    const uint32_t first =
        is_transposed_
            ? across % row_bytes_ + across / row_bytes_ * (is_swizzled ? leading_ : stride_)
            : first_line / kPiece * stride_;
    const uint32_t to_second_half =
        is_transposed_ ? (is_swizzled ? stride_ : leading_) : (is_swizzled ? kUnitBytes : leading_);
    Lanes<uint64_t> addresses;
    for (uint32_t unit = 0; unit < kUnits; ++unit) {
      const uint32_t offset = first + unit % kPiece * row_bytes_ + unit / kPiece * to_second_half;
      addresses[unit] = swizzled(start_ + offset, row_bytes_);
    }
    return addresses;
  }

  void unpack_half_floats(const Lanes<const std::byte*>& units, const FloatFormat& format,
                          const auto& put) const {
    for (size_t first = 0; first < kUnits; first += kPiece) {
      HalfPiece piece;
      for (size_t row = 0; row < kPiece; ++row)
        std::memcpy(&piece[row * kPiece], units[first + row], kUnitBytes);
      const WidePiece values = widened(piece, format);
      for (size_t k = 0; k < kPiece; ++k) {
        for (size_t line = 0; line < kPiece; ++line)
          put(line, first + k, values[is_transposed_ ? k * kPiece + line : line * kPiece + k]);
      }
    }
  }

  static uint32_t field(uint64_t descriptor, int shift) {
    return static_cast<uint32_t>(descriptor >> shift & low_bits(14)) * kUnitBytes;
  }

  uint32_t start_;
  uint32_t leading_;
  uint32_t stride_;
  uint32_t row_bytes_;
  bool is_transposed_;
};

// The N of a shape such as m64n128k16.
uint32_t take_columns(Form& form) {
  constexpr std::string_view kStart = "m64n";
  constexpr uint32_t kMostColumns = 256;
  for (const std::string_view word : form.instruction.operation->words) {
    uint32_t columns = 0;
    if (word.starts_with(kStart))
      std::from_chars(word.begin() + kStart.size(), word.end(), columns);
    if (columns > 0 && columns <= kMostColumns && columns % kPiece == 0 && form.take(word))
      return columns;
  }
  Form::refuse();
}

// The operands after the factors. Integers have only the first, and only 16-bit floats have all.
struct ProductOptions {
  ProductOptions(Form& form, const Type& type, bool has_a_in_registers) : adds(form.predicate(3)) {
    if (!type.is_float()) return;
    sign = form.integer(4) == form.integer(5) ? 1 : -1;
    if (type.bits != 16) return;
    transposes_a = !has_a_in_registers && form.integer(6) != 0;
    transposes_b = form.integer(has_a_in_registers ? 6 : 7) != 0;
  }

  Predicate adds;
  double sign = 1;
  bool transposes_a = false;
  bool transposes_b = false;
};

Action multiply_in_warpgroup(Form& form) {
  const uint32_t columns = take_columns(form);
  const std::array types{&form.take_type(), &form.take_type(), &form.take_type()};
  const Type& bits = Type::bits_of(32);
  const bool has_a_in_registers = form.operand(1).kind == Operand::Kind::kList;
  if ((types[0]->bits != 32 && types[0]->name != "f16") || types[0]->count != 1 ||
      types[1]->count != 1 || types[1]->bits != types[2]->bits || types[1]->bits < 8 ||
      types[1]->bits > 32)
    Form::refuse();
  const Factor a{*types[1], has_a_in_registers ? form.inputs(1, 4, bits) : std::vector<Register>()};
  const Factor b{*types[2], {}};
  const Register b_descriptor = form.input(2, Type::bits_of(64));
  const Register a_descriptor =
      has_a_in_registers ? b_descriptor : form.input(1, Type::bits_of(64));
  const size_t cells_of_a_tile = types[0]->bits / 8;
  const std::vector<Register> cells = form.inputs(0, columns / kPiece * cells_of_a_tile, bits);
  std::vector<Sums> tiles;
  for (const Register* cell = cells.data(); cell != cells.data() + cells.size();
       cell += cells_of_a_tile)
    tiles.push_back({*types[0], {cell, cell + cells_of_a_tile}});

  return [=, options = ProductOptions(form, a.type, has_a_in_registers),
          saturates = form.take("satfinite")](Warp& warp, Mask /*active*/) {
    Registers& registers = warp.registers;
    Accesses accesses(warp, Space::kShared, kUnitBytes);
    LeftFactor left;
    if (has_a_in_registers) {
      a.unpack(registers, 2, [&](size_t row, size_t k, double value) { left[row][k] = value; });
    } else {
      const SharedFactor rows(registers.get(a_descriptor, 0), options.transposes_a);
      const uint32_t first = warp.index() % kWarpgroupWarps * kRows;
      for (const uint32_t row : {0, kPiece})
        rows.unpack(accesses, a, first + row,
                    [&](size_t line, size_t k, double value) { left[row + line][k] = value; });
      rows.read_again_at_wait(warp, first, kRows);
    }
    const SharedFactor shared(registers.get(b_descriptor, 0), options.transposes_b);
    for (uint32_t tile = 0; tile < tiles.size(); ++tile) {
      RightFactor right;
      shared.unpack(accesses, b, tile * kPiece, [&](size_t column, size_t k, double value) {
        right[k][column] = options.sign * value;
      });
      tiles[tile].set_to_product(registers, left, right, 8 * kDepthBytes / a.type.bits, tiles[tile],
                                 registers.get(options.adds), saturates);
    }
    shared.read_again_at_wait(warp, 0, columns);
  };
}

// One thread may free the operands for its whole warpgroup after this, so the four warps meet here.
Action wait_for_products(Form& form) {
  Instruction ending = form.instruction;
  ending.action = [count = form.integer(0)](Warp& warp, Mask /*active*/) {
    warp.products.wait(count);
  };
  form.kernel().code.push_back(std::move(ending));
  form.ignore({"sync", "aligned"});
  form.make_barrier({.among = BarrierUse::Among::kWarpgroup});
  return do_nothing;
}

}  // namespace

Action decode_warpgroup_product(Form& form) {
  if (!form.is({"wgmma"})) return {};
  if (form.take("wait_group")) return wait_for_products(form);
  if (form.take("fence")) return by_whole_warp(form, do_nothing);
  if (form.take("commit_group"))
    return by_whole_warp(form, [](Warp& warp, Mask /*active*/) { warp.products.commit(); });
  if (!form.take("mma_async")) Form::refuse();
  form.kernel().reads_by_proxy = true;
  return by_whole_warp(form, multiply_in_warpgroup(form));
}

}  // namespace kvassay::emulator::ptx
