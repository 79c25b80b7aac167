// ldmatrix, stmatrix, movmatrix and mma.
#include <cstring>

#include "emulator/ptx/instructions/families.h"
#include "emulator/ptx/instructions/matrix_fragments.h"
#include "emulator/ptx/instructions/memory_modifiers.h"

namespace kvassay::emulator::ptx {
namespace {

using Piece = std::array<std::array<uint16_t, kPiece>, kPiece>;

Piece transposed(const Piece& piece) {
  Piece result;
  for (int row = 0; row < kPiece; ++row) {
    for (int column = 0; column < kPiece; ++column) result[column][row] = piece[row][column];
  }
  return result;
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

Action multiply_matrices(Form& form) {
  const size_t depth =
      size_t{4} << form.require_one_of({"m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32"});
  if (!form.take("row") || !form.take("col")) Form::refuse();
  const std::array types{&form.take_type(), &form.take_type(), &form.take_type(),
                         &form.take_type()};
  const Type& bits = Type::bits_of(32);
  const size_t pieces = depth * types[1]->bits / 128;
  if (pieces < 1 || pieces > 2 || types[1]->bits != types[2]->bits || types[1]->count != 1 ||
      !is_sum_type(*types[0]) || !is_sum_type(*types[3]))
    Form::refuse();
  const Factor a{*types[1], form.inputs(1, 2 * pieces, bits)};
  const Factor b{*types[2], form.inputs(2, pieces, bits)};
  const Sums addend{*types[3],
                    form.inputs(3, types[3]->bits / 8, types[3]->bits == 32 ? *types[3] : bits)};
  const Sums result{*types[0], form.outputs(0, types[0]->bits / 8, bits)};
  return [=, saturates = form.take("satfinite")](Warp& warp, Mask /*active*/) {
    Registers& registers = warp.registers;
    LeftFactor left;
    RightFactor right;
    a.unpack(registers, 2, [&](size_t row, size_t k, double value) { left[row][k] = value; });
    b.unpack(registers, 1,
             [&](size_t column, size_t k, double value) { right[k][column] = value; });
    result.set_to_product(registers, left, right, depth, addend, kAllLanes, saturates);
  };
}

}  // namespace

Action decode_matrix_operation(Form& form) {
  if (form.is({"ldmatrix", "stmatrix"})) return by_whole_warp(form, transfer_pieces(form));
  if (form.is({"movmatrix"})) return by_whole_warp(form, transpose_piece(form));
  return form.is({"mma"}) ? by_whole_warp(form, multiply_matrices(form)) : Action();
}

}  // namespace kvassay::emulator::ptx
