// How a warp's registers hold the matrices of the tensor cores. In each 8 by 8 piece of a matrix,
// four neighbouring lanes hold a row.
#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include "emulator/ptx/instructions/lanewise.h"

namespace kvassay::emulator::ptx {

inline bool is_sum_type(const Type& type) {
  return type.name == "f32" || type.name == "f16" || type.name == "s32";
}

inline constexpr int kPiece = 8;
inline constexpr size_t kRows = 16;
inline constexpr size_t kMostDepth = 32;
using LeftFactor = std::array<std::array<double, kMostDepth>, kRows>;
using RightFactor = std::array<std::array<double, kPiece>, kMostDepth>;
using Product = std::array<double, kRows * kPiece>;  // Row by row.

using HalfPiece = std::array<uint16_t, size_t{kPiece} * kPiece>;
using WidePiece = std::array<double, size_t{kPiece} * kPiece>;

WidePiece widened(const HalfPiece& piece, const FloatFormat& format);
Product product_of(const LeftFactor& left, const RightFactor& right, size_t depth);

inline Action by_whole_warp(Form& form, Action action) {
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

// The value of each element of 8 bits, which is far quicker to look up than to work out.
inline const std::vector<float>& values_of(const Type& type) {
  static std::map<const Type*, std::vector<float>> tables;
  std::vector<float>& table = tables[&type];
  for (uint64_t bits = table.size(); type.bits <= 8 && bits >> type.bits == 0; ++bits) {
    table.push_back(static_cast<float>(
        type.is_float() ? type.format.decode(bits)
                        : static_cast<double>(static_cast<int64_t>(type.extended(bits)))));
  }
  return table;
}

// One of the two factors. Each of its registers holds a piece of 8 rows of A, or 8 columns of B.
struct Factor {
  void unpack(Registers& registers, size_t pieces_across, const auto& put) const {
    if (has_half_floats()) return unpack_half_floats(registers, pieces_across, put);
    const size_t in_a_cell = 32 / type.bits;
    for (size_t piece = 0; piece < pieces.size(); ++piece) {
      for (size_t lane = 0; lane < kWarpSize; ++lane) {
        uint64_t cell = registers.lanes<uint32_t>(pieces[piece])[lane];
        const size_t depth = (piece / pieces_across * 4 + lane % 4) * in_a_cell;
        for (size_t i = 0; i < in_a_cell; ++i, cell >>= type.bits)
          put(piece % pieces_across * kPiece + lane / 4, depth + i, value_of(cell));
      }
    }
  }

  bool has_half_floats() const { return type.format == kHalf || type.format == kBrainFloat; }

  // The lanes of a register then hold a piece line by line, which is widened as a whole.
  void unpack_half_floats(Registers& registers, size_t pieces_across, const auto& put) const {
    for (size_t piece = 0; piece < pieces.size(); ++piece) {
      const auto halves = std::bit_cast<HalfPiece>(registers.lanes<uint32_t>(pieces[piece]));
      const WidePiece values = widened(halves, type.format);
      for (size_t line = 0; line < kPiece; ++line) {
        for (size_t k = 0; k < kPiece; ++k)
          put(piece % pieces_across * kPiece + line, piece / pieces_across * kPiece + k,
              values[line * kPiece + k]);
      }
    }
  }

  // Of any other element, which lies in the lowest bits.
  double value_of(uint64_t bits) const {
    return values.empty() ? type.format.decode(bits) : values[bits & (values.size() - 1)];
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

  // The commonest case, in which both are float32 and every lane adds.
  void add_in_singles(Registers& registers, const Product& product, const Sums& addend) const;

  // PTX leaves the order and the rounding of the sums open. These round once. Only the lanes in
  // `adding` add the addend.
  void set_to_product(Registers& registers, const LeftFactor& left, const RightFactor& right,
                      size_t depth, const Sums& addend, Mask adding, bool saturates) const {
    const Product product = product_of(left, right, depth);
    if (type.format == kSingle && addend.type.format == kSingle && adding == kAllLanes)
      return add_in_singles(registers, product, addend);
    for (int lane = 0; lane < kWarpSize; ++lane) {
      std::array<double, 4> sums;
      for (size_t i = 0; i < sums.size(); ++i)
        sums[i] = (has_lane(adding, lane) ? addend.get(registers, lane, i) : 0) +
                  product[i / 2 * kPiece * kPiece + 2 * lane + i % 2];
      set(registers, lane, sums, saturates);
    }
  }

  const Type& type;
  std::vector<Register> cells;
};

}  // namespace kvassay::emulator::ptx
