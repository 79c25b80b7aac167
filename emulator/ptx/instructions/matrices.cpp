// ldmatrix, stmatrix, movmatrix and mma.
#include <cstring>

#include "emulator/ptx/instructions/families.h"
#include "emulator/ptx/instructions/matrix_fragments.h"
#include "emulator/ptx/instructions/memory_modifiers.h"

namespace kvassay::emulator::ptx {
namespace {

using Piece = std::array<std::array<uint16_t, kPiece>, kPiece>;

Piece transposed(const Piece& piece) {
  // Three rounds that interleave the two halves of the rows, which the compiler does with vectors.
  using Row [[gnu::vector_size(sizeof(Piece::value_type))]] = uint16_t;
  auto rows = std::bit_cast<std::array<Row, kPiece>>(piece);
  for (int round = 0; round < 3; ++round) {
    const auto old = rows;
    for (size_t row = 0; row < kPiece / 2; ++row) {
      const Row upper = old[row];
      const Row lower = old[row + kPiece / 2];
      rows[2 * row] = __builtin_shufflevector(upper, lower, 0, 8, 1, 9, 2, 10, 3, 11);
      rows[2 * row + 1] = __builtin_shufflevector(upper, lower, 4, 12, 5, 13, 6, 14, 7, 15);
    }
  }
  return std::bit_cast<Piece>(rows);
}

void require_shared(const Warp& warp, Mask lanes, const Lanes<uint64_t>& generic_addresses) {
  for_each_lane(lanes, [&](int lane) {
    if (space_of(generic_addresses[lane]) != Space::kShared)
      warp.fault(lane, "a matrix transfer outside shared memory");
  });
}

// ldmatrix and stmatrix. Each of the first lanes gives the address of one row.
Action transfer_pieces(Form& form) {
  const size_t count = size_t{1} << form.require_one_of({"x1", "x2", "x4"});
  const bool transposes = form.take("trans");
  const Space space = take_space(form);
  if (!form.take("m8n8") || !form.take("b16") ||
      (space != Space::kShared && space != Space::kGeneric))
    Form::refuse();
  const bool loads = form.is({"ldmatrix"});
  const Address address = form.address(loads ? 1 : 0, space);
  const std::vector<Register> pieces =
      loads ? form.outputs(0, count, Type::bits_of(32)) : form.inputs(1, count, Type::bits_of(32));
  return [=](Warp& warp, Mask /*active*/) {
    Accesses accesses(warp, Space::kShared, sizeof(Piece::value_type));
    const Lanes<uint64_t> addresses = address.in_lanes(warp.registers);
    const Mask givers = kAllLanes >> (kWarpSize - count * kPiece);
    if (space == Space::kGeneric) require_shared(warp, givers, addresses);
    std::array<Piece, 4> values;
    if (!loads) {
      for (size_t i = 0; i < count; ++i) {
        const auto piece = std::bit_cast<Piece>(warp.registers.lanes<uint32_t>(pieces[i]));
        values[i] = transposes ? transposed(piece) : piece;
      }
      return accesses.write_lanes(givers, addresses, reinterpret_cast<std::byte*>(values.data()),
                                  sizeof(Piece::value_type));
    }
    const Lanes<const std::byte*> rows = accesses.read_lanes(givers, addresses);
    for (size_t i = 0; i < count; ++i) {
      for (size_t row = 0; row < kPiece; ++row)
        std::memcpy(&values[i][row], rows[i * kPiece + row], sizeof(Piece::value_type));
      warp.registers.lanes<uint32_t>(pieces[i]) =
          std::bit_cast<Lanes<uint32_t>>(transposes ? transposed(values[i]) : values[i]);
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
