#include <algorithm>
#include <bit>

#include "emulator/ptx/instructions/families.h"
#include "emulator/ptx/instructions/lanewise.h"

namespace kvassay::emulator::ptx {
namespace {

Action logic(Form& form, const Type& type, auto combine) {
  if (type.kind != Type::Kind::kPredicate)
    return for_cell_type(type, [&]<class T>(T) { return lanewise<T, T, T>(form, combine); });
  return [=, a = form.predicate(1), b = form.predicate(2), to = form.predicate_output(0)](
             Warp& warp, Mask active) {
    warp.registers.store(to, combine(warp.registers.get(a), warp.registers.get(b)), active);
  };
}

Action complement(Form& form, const Type& type) {
  if (type.kind != Type::Kind::kPredicate)
    return for_cell_type(type, [&]<class T>(T) { return lanewise<T, T>(form, std::bit_not()); });
  return [a = form.predicate(1), to = form.predicate_output(0)](Warp& warp, Mask active) {
    warp.registers.store(to, ~warp.registers.get(a), active);
  };
}

Action truth_table(Form& form) {
  return lanewise<uint32_t, uint32_t, uint32_t, uint32_t, uint32_t>(
      form, [](uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
        uint32_t result = 0;
        for (unsigned row = 0; row < 8; ++row)
          result |= -(table >> row & 1) & ((row & 4) != 0 ? a : ~a) & ((row & 2) != 0 ? b : ~b) &
                    ((row & 1) != 0 ? c : ~c);
        return result;
      });
}

Action shift(Form& form, const Type& type) {
  const bool goes_left = form.is({"shl"});
  return for_integer_type(type, [&]<class T>(T) {
    static constexpr uint32_t kLast = 8 * sizeof(T) - 1;
    const auto shifted = [](T value, uint32_t count, bool is_left) -> T {
      if (is_left) return count > kLast ? 0 : static_cast<Cell<T>>(value) << count;
      return count > kLast && !std::is_signed_v<T> ? 0 : value >> std::min(count, kLast);
    };
    // Only a shift of all lanes by one count is vectorised.
    if (form.operand(2).kind == Operand::Kind::kInteger) {
      return lanewise<T, T, uint32_t>(
          form, [=, count = static_cast<uint32_t>(form.integer(2))](T value, uint32_t) {
            return shifted(value, count, goes_left);
          });
    }
    return lanewise<T, T, uint32_t>(
        form, [=](T value, uint32_t count) { return shifted(value, count, goes_left); });
  });
}

// Takes .clamp or .wrap, and gives what that makes of a count of bits.
auto take_count_limit(Form& form) {
  return [clamps = form.require_one_of({"wrap", "clamp"}) == 1](uint64_t count) {
    return clamps ? std::min<uint64_t>(count, 32) : count % 32;
  };
}

Action permutation(Form& form, const Type& type) {
  // For each mode, the selectors that its last operand's two low bits stand for.
  static constexpr std::array<std::array<uint16_t, 4>, 6> kSelectors{
      {{0x3210, 0x4321, 0x5432, 0x6543},
       {0x5670, 0x6701, 0x7012, 0x0123},
       {0x0000, 0x1111, 0x2222, 0x3333},
       {0x3210, 0x3211, 0x3222, 0x3333},
       {0x0000, 0x1110, 0x2210, 0x3210},
       {0x1010, 0x3232, 0x1010, 0x3232}}};
  const std::optional<size_t> mode = form.take_one_of({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"});
  return lane_by_lane(form, type, {&type, &type, &type}, [mode](const LaneInputs& in) {
    const uint64_t selectors = mode ? kSelectors.at(*mode).at(in[2] % 4) : in[2];
    uint64_t result = 0;
    for (int place = 0; place < 4; ++place) {
      const uint64_t selector = selectors >> 4 * place;
      const uint64_t byte = (in[1] << 32 | in[0]) >> 8 * (selector & 7) & 0xFF;
      result |= ((selector & 8) != 0 ? (byte >> 7) * 0xFF : byte) << 8 * place;
    }
    return result;
  });
}

Action field(Form& form, const Type& type) {
  const Type& count = Type::bits_of(32);
  const uint64_t width = type.bits;
  if (form.is({"bfi"})) {
    return lane_by_lane(form, type, {&type, &type, &count, &count}, [=](const LaneInputs& in) {
      const uint64_t first = in[2] & 0xFF;
      if (first >= width) return in[1];
      const uint64_t mask = low_bits(in[3] & 0xFF) << first;
      return (in[1] & ~mask) | (in[0] << first & mask);
    });
  }
  return lane_by_lane(form, type, {&type, &count, &count},
                      [=, is_signed = type.is_signed()](const LaneInputs& in) -> uint64_t {
                        const uint64_t first = in[1] & 0xFF;
                        const uint64_t length = in[2] & 0xFF;
                        if (length == 0) return 0;
                        const uint64_t fill =
                            is_signed ? -(in[0] >> std::min(first + length - 1, width - 1) & 1) : 0;
                        if (first >= width) return fill;
                        const uint64_t mask = low_bits(std::min(length, width - first));
                        return (in[0] >> first & mask) | (fill & ~mask);
                      });
}

Action count_of_bits(Form& form, const Type& type) {
  const auto counting = [&](const auto& count) {
    return lane_by_lane(form, Type::bits_of(32), {&type},
                        [count](const LaneInputs& in) { return count(in[0]); });
  };
  const uint64_t width = type.bits;
  if (form.is({"popc"})) return counting([](uint64_t value) { return std::popcount(value); });
  if (form.is({"clz"}))
    return counting([=](uint64_t value) { return width - std::bit_width(value); });
  return counting(
      [=, is_signed = type.is_signed(), gives_shift = form.take("shiftamt")](uint64_t value) {
        const uint64_t length =
            std::bit_width(is_signed && static_cast<int64_t>(value) < 0 ? ~value : value);
        return gives_shift && length > 0 ? width - length : length - 1;
      });
}

}  // namespace

Action decode_bit_operation(Form& form) {
  if (!form.is({"and", "or", "xor", "not", "cnot", "lop3", "shl", "shr", "shf", "prmt", "bfe",
                "bfi", "popc", "clz", "bfind", "brev", "bmsk", "szext"}))
    return {};
  const Type& type = form.take_type();
  if (type.is_float()) Form::refuse();
  if (form.is({"and"})) return logic(form, type, std::bit_and());
  if (form.is({"or"})) return logic(form, type, std::bit_or());
  if (form.is({"xor"})) return logic(form, type, std::bit_xor());
  if (form.is({"not"})) return complement(form, type);
  if (form.is({"shl", "shr"})) return shift(form, type);
  if (form.is({"cnot"}))
    return lane_by_lane(form, type, {&type}, [](const LaneInputs& in) { return in[0] == 0; });
  if (form.is({"bfe", "bfi"})) return field(form, type);
  if (form.is({"popc", "clz", "bfind"})) return count_of_bits(form, type);
  if (form.is({"brev"})) {
    return lane_by_lane(form, type, {&type}, [&type](const LaneInputs& in) {
      return __builtin_bitreverse64(in[0]) >> (64 - type.bits);
    });
  }
  if (type.bits != 32) Form::refuse();
  if (form.is({"lop3"})) return truth_table(form);
  if (form.is({"prmt"})) return permutation(form, type);
  const auto limited = take_count_limit(form);
  const Type& bits = Type::bits_of(32);
  if (form.is({"bmsk"})) {
    return lane_by_lane(form, type, {&bits, &bits}, [=](const LaneInputs& in) {
      return low_bits(limited(in[1])) << limited(in[0]);
    });
  }
  if (form.is({"szext"})) {
    return lane_by_lane(form, type, {&bits, &bits}, [=, kind = type.kind](const LaneInputs& in) {
      const auto kept = static_cast<int>(limited(in[1]));
      return kept == 0 ? 0 : Type{"", kind, kept}.extended(in[0]);
    });
  }
  return lane_by_lane(form, type, {&bits, &bits, &bits},
                      [=, goes_left = form.require_one_of({"r", "l"}) == 1](const LaneInputs& in) {
                        return (in[1] << 32 | in[0]) >>
                               (goes_left ? 32 - limited(in[2]) : limited(in[2]));
                      });
}

}  // namespace kvassay::emulator::ptx
