// The tensor cores' operations of one warp. In each 8 by 8 piece of a matrix, four neighbouring
// lanes hold a row.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "emulator/ptx/instructions/families.h"
#include "emulator/ptx/instructions/lanewise.h"
#include "emulator/ptx/instructions/memory_modifiers.h"

namespace kvassay::emulator::ptx {
namespace {

constexpr int kPiece = 8;
using Piece = std::array<std::array<uint16_t, kPiece>, kPiece>;

Piece transposed(const Piece& piece) {
  Piece result;
  for (int row = 0; row < kPiece; ++row) {
    for (int column = 0; column < kPiece; ++column) result[column][row] = piece[row][column];
  }
  return result;
}

Action by_whole_warp(Form& form, Action action) {
  if (!form.take("sync") || !form.take("aligned")) Form::refuse();
  form.gather_warp();
  return [action = std::move(action)](Warp& warp, Mask active) {
    if (active != kAllLanes)
      warp.fault(std::countr_zero(active),
                 "not every lane of a warp takes part in a matrix operation");
    warp.note_sync(active);
    action(warp, active);
    warp.note_sync(active);
  };
}

// ldmatrix and stmatrix. Each of the first lanes gives the address of one row.
Action transfer_pieces(Form& form) {
  const size_t count = size_t{1} << form.require_one_of({"x1", "x2", "x4"});
  const bool transposes = form.take("trans");
  const Space space = take_space(form);
  if (!form.take("m8n8") || !form.take("b16")) Form::refuse();
  const bool loads = form.is({"ldmatrix"});
  const Address address = form.address(loads ? 1 : 0, space);
  const std::vector<Register> pieces =
      loads ? form.outputs(0, count, Type::bits_of(32)) : form.inputs(1, count, Type::bits_of(32));
  return [=](Warp& warp, Mask /*active*/) {
    Accesses accesses(warp, space, sizeof(Piece::value_type));
    Lanes<uint64_t> addresses;
    for (int lane = 0; lane < kWarpSize; ++lane) addresses[lane] = address.in(warp.registers, lane);
    int lane = 0;
    for (const Register each : pieces) {
      Lanes<uint32_t>& cells = warp.registers.lanes<uint32_t>(each);
      auto piece = std::bit_cast<Piece>(cells);
      if (!loads && transposes) piece = transposed(piece);
      for (auto& row : piece) {
        loads ? void(std::memcpy(&row, accesses.read(lane, addresses[lane]), sizeof(row)))
              : accesses.write(lane, addresses[lane], &row);
        ++lane;
      }
      if (loads) cells = std::bit_cast<Lanes<uint32_t>>(transposes ? transposed(piece) : piece);
    }
  };
}

Action transpose_piece(Form& form) {
  if (!form.take("m8n8") || !form.take("trans") || !form.take("b16")) Form::refuse();
  return [from = form.input(1, Type::bits_of(32)), to = form.output(0, Type::bits_of(32))](
             Warp& warp, Mask /*active*/) {
    Registers& registers = warp.registers;
    registers.lanes<uint32_t>(to) = std::bit_cast<Lanes<uint32_t>>(
        transposed(std::bit_cast<Piece>(registers.lanes<uint32_t>(from))));
  };
}

constexpr size_t kRows = 16;
constexpr size_t kMostDepth = 32;

// The value of each element of 8 or 16 bits, which is far quicker to look up than to work out.
const std::vector<float>& values_of(const Type& type) {
  static std::map<const Type*, std::vector<float>> tables;
  std::vector<float>& table = tables[&type];
  for (uint64_t bits = table.size(); type.bits <= 16 && bits >> type.bits == 0; ++bits) {
    table.push_back(static_cast<float>(
        type.is_float() ? type.format.decode(bits)
                        : static_cast<double>(static_cast<int64_t>(type.extended(bits)))));
  }
  return table;
}

// One of the two factors. Each of its registers holds a piece of 8 rows of A, or 8 columns of B.
struct Factor {
  void unpack(Registers& registers, size_t pieces_across, const auto& put) const {
    const size_t in_a_cell = 32 / type.bits;
    for (size_t piece = 0; piece < pieces.size(); ++piece) {
      for (size_t lane = 0; lane < kWarpSize; ++lane) {
        uint64_t cell = registers.lanes<uint32_t>(pieces[piece])[lane];
        const size_t depth = (piece / pieces_across * 4 + lane % 4) * in_a_cell;
        for (size_t i = 0; i < in_a_cell; ++i, cell >>= type.bits)
          put(piece % pieces_across * kPiece + lane / 4, depth + i,
              values.empty() ? type.format.decode(cell) : values[cell & (values.size() - 1)]);
      }
    }
  }

  const Type& type;
  std::vector<Register> pieces;
  const std::vector<float>& values = values_of(type);
};

// The addend or the result: for each lane, two neighbours in a row, and two more 8 rows below.
struct Sums {
  size_t in_a_cell() const { return 32 / type.bits; }

  double get(const Registers& registers, int lane, size_t index) const {
    const uint64_t bits =
        registers.get(cells[index / in_a_cell()], lane) >> index % in_a_cell() * type.bits;
    if (type.format == kSingle) return std::bit_cast<float>(static_cast<uint32_t>(bits));
    return type.is_float() ? type.format.decode(bits) : static_cast<int32_t>(bits);
  }

  void set(Registers& registers, int lane, const std::array<double, 4>& values,
           bool saturates) const {
    const auto bits_of = [&](double value) -> uint64_t {
      if (type.format == kSingle) return to_cell(static_cast<float>(value));
      if (type.is_float()) return type.format.encode(value);
      return static_cast<int64_t>(saturates ? std::clamp<double>(value, INT32_MIN, INT32_MAX)
                                            : value);
    };
    for (size_t cell = 0; cell < cells.size(); ++cell) {
      registers.set(cells[cell], lane,
                    in_a_cell() == 1
                        ? bits_of(values[cell])
                        : bits_of(values[2 * cell]) | bits_of(values[2 * cell + 1]) << 16);
    }
  }

  const Type& type;
  std::vector<Register> cells;
};

// PTX leaves the order and the rounding of the sums open. These round once.
Action multiply_matrices(Form& form) {
  const size_t depth =
      size_t{4} << form.require_one_of({"m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32"});
  if (!form.take("row") || !form.take("col")) Form::refuse();
  const std::array types{&form.take_type(), &form.take_type(), &form.take_type(),
                         &form.take_type()};
  const Type& bits = Type::bits_of(32);
  const size_t pieces = depth * types[1]->bits / 128;
  const auto is_sum_type = [](const Type* type) {
    return type->name == "f32" || type->name == "f16" || type->name == "s32";
  };
  if (pieces < 1 || pieces > 2 || types[1]->bits != types[2]->bits || types[1]->count != 1 ||
      !is_sum_type(types[0]) || !is_sum_type(types[3]))
    Form::refuse();
  const Factor a{*types[1], form.inputs(1, 2 * pieces, bits)};
  const Factor b{*types[2], form.inputs(2, pieces, bits)};
  const Sums addend{*types[3],
                    form.inputs(3, types[3]->bits / 8, types[3]->bits == 32 ? *types[3] : bits)};
  const Sums result{*types[0], form.outputs(0, types[0]->bits / 8, bits)};
  return [=, saturates = form.take("satfinite")](Warp& warp, Mask /*active*/) {
    Registers& registers = warp.registers;
    std::array<std::array<double, kMostDepth>, kRows> left;
    std::array<std::array<double, kPiece>, kMostDepth> right;
    a.unpack(registers, 2, [&](size_t row, size_t k, double value) { left[row][k] = value; });
    b.unpack(registers, 1,
             [&](size_t column, size_t k, double value) { right[k][column] = value; });
    std::array<std::array<double, kPiece>, kRows> product{};
    for (size_t row = 0; row < kRows; ++row) {
      for (size_t k = 0; k < depth; ++k) {
        for (size_t column = 0; column < kPiece; ++column)
          product[row][column] += left[row][k] * right[k][column];
      }
    }
    for (int lane = 0; lane < kWarpSize; ++lane) {
      std::array<double, 4> sums;
      for (size_t i = 0; i < sums.size(); ++i)
        sums[i] = addend.get(registers, lane, i) +
                  product[lane / 4 + i / 2 * kPiece][lane % 4 * 2 + i % 2];
      result.set(registers, lane, sums, saturates);
    }
  };
}

}  // namespace

Action decode_matrix_operation(Form& form) {
  if (form.is({"ldmatrix", "stmatrix"})) return by_whole_warp(form, transfer_pieces(form));
  if (form.is({"movmatrix"})) return by_whole_warp(form, transpose_piece(form));
  return form.is({"mma"}) ? by_whole_warp(form, multiply_matrices(form)) : Action();
}

}  // namespace kvassay::emulator::ptx
