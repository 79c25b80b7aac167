// mov, and the operations on addresses.
#include "emulator/ptx/instructions/families.h"
#include "emulator/ptx/instructions/lanewise.h"
#include "emulator/ptx/instructions/memory_modifiers.h"

namespace kvassay::emulator::ptx {
namespace {

Action pack(Form& form, const Type& type) {
  const size_t count = form.items(1).size();
  const Type& part = Type::bits_of(type.width() / static_cast<int>(count));
  return [&part, parts = form.inputs(1, count, part), to = form.output(0, type)](Warp& warp,
                                                                                 Mask active) {
    Lanes<uint64_t> wholes{};
    for (size_t i = 0; i < parts.size(); ++i) {
      const Lanes<uint64_t> values = warp.registers.widened(parts[i]);
      for (int lane = 0; lane < kWarpSize; ++lane)
        wholes[lane] |= (values[lane] & low_bits(part.bits)) << i * part.bits;
    }
    warp.registers.store_any_width(to, wholes, active);
  };
}

Action unpack(Form& form, const Type& type) {
  const size_t count = form.items(0).size();
  const Type& part = Type::bits_of(type.width() / static_cast<int>(count));
  return [&part, from = form.input(1, type), parts = form.outputs(0, count, part)](Warp& warp,
                                                                                   Mask active) {
    Lanes<uint64_t> rests = warp.registers.widened(from);
    for (const Register each : parts) {
      warp.registers.store_any_width(each, rests, active);
      for (uint64_t& rest : rests) rest >>= part.bits;
    }
  };
}

Action move(Form& form) {
  const Type& type = form.take_type();
  if (type.kind == Type::Kind::kPredicate) {
    return [from = form.predicate(1), to = form.predicate_output(0)](Warp& warp, Mask active) {
      warp.registers.store(to, warp.registers.get(from), active);
    };
  }
  if (form.items(1).size() > 1) return pack(form, type);
  if (form.items(0).size() > 1) return unpack(form, type);
  if (form.operand(1).name.starts_with("%clock") || form.operand(1).name == "%globaltimer") {
    // Time passes only when a kernel looks, so that a run can be repeated.
    constexpr uint64_t kTicksBetweenLooks = 100;
    return [to = form.output(0, type)](Warp& warp, Mask active) {
      const uint64_t now = warp.block().grid().clock += kTicksBetweenLooks;
      for_each_lane(active, [&](int lane) { warp.registers.set(to, lane, now); });
    };
  }
  return for_cell_type(type, [&]<class T>(T) -> Action {
    return [from = form.input(1, type), to = form.output(0, type)](Warp& warp, Mask active) {
      warp.registers.store(to, warp.registers.lanes<T>(from), active);
    };
  });
}

Action convert_address(Form& form) {
  const bool leaves_generic = form.take("to");
  // A parameter's address may have been held in 32 bits, without its window.
  const uint64_t window =
      window_of(!leaves_generic && form.take("param") ? Space::kParameter : take_space(form));
  if (form.take_type().bits != 64) Form::refuse();
  return lanewise<uint64_t, uint64_t>(form, [=](uint64_t address) {
    return window == 0 ? address : static_cast<uint32_t>(address) + (leaves_generic ? 0 : window);
  });
}

Action test_space(Form& form) {
  if (form.has("const")) Form::refuse();
  const Space space = form.take("param") ? Space::kParameter : take_space(form);
  return [=, from = form.input(1, Type::bits_of(64)), to = form.predicate_output(0)](Warp& warp,
                                                                                     Mask active) {
    Mask holds = 0;
    for_each_lane(active, [&](int lane) {
      holds |= Mask{space_of(warp.registers.get(from, lane)) == space} << lane;
    });
    warp.registers.store(to, holds, active);
  };
}

}  // namespace

Action decode_move(Form& form) {
  if (form.is({"mov"})) return move(form);
  // A block is the only one of its cluster, so an address in the cluster is the block's own.
  if (form.is({"mapa"})) {
    take_space(form);
    return move(form);
  }
  if (form.is({"cvta"})) return convert_address(form);
  return form.is({"isspacep"}) ? test_space(form) : Action();
}

}  // namespace kvassay::emulator::ptx
