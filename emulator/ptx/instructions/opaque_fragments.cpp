// wmma, in the shapes m16n16k16 and m16n16k8. PTX leaves open which lane holds which element of a
// fragment. They lie here as they do for two `mma` side by side, which is how a GPU has the sums.
#include <cstring>

#include "emulator/ptx/instructions/families.h"
#include "emulator/ptx/instructions/matrix_fragments.h"
#include "emulator/ptx/instructions/memory_modifiers.h"

namespace kvassay::emulator::ptx {
namespace {

enum class Matrix : uint8_t { kA, kB, kSums };

size_t take_depth(Form& form) {
  return form.require_one_of({"m16n16k16", "m16n16k8"}) == 0 ? 16 : 8;
}

struct Fragment {
  size_t in_a_cell() const { return 32 / type.bits; }
  size_t cells() const {
    return kRows * (matrix == Matrix::kSums ? kRows : depth) / kWarpSize / in_a_cell();
  }
  // A factor of float16 holds each element twice.
  size_t registers() const {
    return cells() * (matrix != Matrix::kSums && type.name == "f16" ? 2 : 1);
  }

  // The row and the column of a lane's element.
  std::pair<size_t, size_t> place(size_t lane, size_t index) const {
    if (matrix == Matrix::kSums)
      return {lane / 4 + index / 2 % 2 * kPiece, index / 4 * kPiece + lane % 4 * 2 + index % 2};
    const size_t cell = index / in_a_cell() % cells();
    const size_t line = cell % 2 * kPiece + lane / 4;
    const size_t along = (cell / 2 * 4 + lane % 4) * in_a_cell() + index % in_a_cell();
    return matrix == Matrix::kA ? std::pair(line, along) : std::pair(along, line);
  }

  Matrix matrix;
  const Type& type;
  size_t depth;
};

Action transfer_fragment(Form& form, bool loads) {
  const auto matrix =
      static_cast<Matrix>(std::min<size_t>(form.require_one_of({"a", "b", "c", "d"}), 2));
  const bool is_by_rows = form.require_one_of({"row", "col"}) == 0;
  const size_t depth = take_depth(form);
  const Space space = take_space(form);
  const Fragment fragment{matrix, form.take_type(), depth};
  if (fragment.type.bits < 8 || fragment.type.bits > 32 || fragment.cells() < 2 ||
      form.operand_count() != 3)
    Form::refuse();
  const Type& bits = Type::bits_of(32);
  const Address address = form.address(loads ? 1 : 0, space);
  const Register stride = form.input(2, bits);
  const std::vector<Register> cells = loads ? form.outputs(0, fragment.registers(), bits)
                                            : form.inputs(1, fragment.registers(), bits);
  return [=](Warp& warp, Mask /*active*/) {
    const size_t bytes = fragment.type.bits / 8;
    const uint64_t start = address.in(warp.registers, 0);
    const uint64_t pitch = warp.registers.get(stride, 0) * bytes;
    constexpr uint64_t kAlignment = 16;
    if ((start | pitch) % kAlignment != 0) warp.fault(0, "a misaligned matrix in a wmma operation");
    Accesses accesses(warp, space, bytes);
    for (int lane = 0; lane < kWarpSize; ++lane) {
      for (size_t index = 0; index < cells.size() * fragment.in_a_cell(); ++index) {
        const auto [row, column] = fragment.place(lane, index);
        const uint64_t element =
            start + (is_by_rows ? row * pitch + column * bytes : column * pitch + row * bytes);
        uint32_t& cell = warp.registers.lanes<uint32_t>(cells[index / fragment.in_a_cell()])[lane];
        std::byte* const part =
            reinterpret_cast<std::byte*>(&cell) + index % fragment.in_a_cell() * bytes;
        loads ? void(std::memcpy(part, accesses.read(lane, element), bytes))
              : accesses.write(lane, element, part);
      }
    }
  };
}

Action multiply_fragments(Form& form) {
  for (int factor = 0; factor < 2; ++factor) form.require_one_of({"row", "col"});
  const size_t depth = take_depth(form);
  // For factors of float16, only the types of the result and of the addend are written.
  const Type& result_type = form.take_type();
  const Type& second = form.take_type();
  const bool names_factors = second.name != "f16" && second.name != "f32";
  const Type& a_type = names_factors ? second : *Type::find("f16");
  const Type& b_type = names_factors ? form.take_type() : a_type;
  const Type& addend_type = names_factors ? form.take_type() : second;
  const Type& bits = Type::bits_of(32);
  if (!is_sum_type(result_type) || !is_sum_type(addend_type) || a_type.bits != b_type.bits ||
      a_type.bits < 8 || a_type.bits > 32)
    Form::refuse();
  const auto factor = [&](size_t operand, const Type& type) {
    const Fragment fragment{Matrix::kA, type, depth};
    std::vector<Register> cells = form.inputs(operand, fragment.registers(), bits);
    cells.resize(fragment.cells());
    return Factor{type, cells};
  };
  const auto halves = [](const Type& type, const std::vector<Register>& cells) {
    const auto middle = cells.begin() + std::ssize(cells) / 2;
    return std::array{Sums{type, {cells.begin(), middle}}, Sums{type, {middle, cells.end()}}};
  };
  return [=, a = factor(1, a_type), b = factor(2, b_type),
          addends = halves(addend_type, form.inputs(3, addend_type.bits / 4, bits)),
          results = halves(result_type, form.outputs(0, result_type.bits / 4, bits)),
          saturates = form.take("satfinite")](Warp& warp, Mask /*active*/) {
    LeftFactor left;
    std::array<RightFactor, 2> right;
    a.unpack(warp.registers, 2, [&](size_t row, size_t k, double value) { left[row][k] = value; });
    b.unpack(warp.registers, 2, [&](size_t column, size_t k, double value) {
      right[column / kPiece][k][column % kPiece] = value;
    });
    for (size_t half = 0; half < right.size(); ++half)
      results[half].set_to_product(warp.registers, left, right[half], depth, addends[half],
                                   kAllLanes, saturates);
  };
}

}  // namespace

Action decode_opaque_fragments(Form& form) {
  if (!form.is({"wmma"})) return {};
  const size_t kind = form.require_one_of({"load", "store", "mma"});
  return by_whole_warp(form,
                       kind == 2 ? multiply_fragments(form) : transfer_fragment(form, kind == 0));
}

}  // namespace kvassay::emulator::ptx
