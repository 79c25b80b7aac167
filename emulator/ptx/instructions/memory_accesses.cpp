// Loads, stores and fences.
#include <cstring>

#include "emulator/ptx/instructions/families.h"
#include "emulator/ptx/instructions/memory_modifiers.h"

namespace kvassay::emulator::ptx {
namespace {

struct Transfer {
  static Transfer take_from(Form& form) {
    ignore_cache_hints(form);
    Transfer transfer{take_space(form), MemoryOrder::take_from(form), take_vector_length(form),
                      form.take_type()};
    if (transfer.type.width() < 8) Form::refuse();
    return transfer;
  }

  int element_bytes() const { return type.width() / 8; }
  size_t bytes() const { return length * element_bytes(); }

  Space space;
  MemoryOrder order;
  size_t length;
  const Type& type;
};

// Each lane's elements lie one after another at its `data`.
void set_registers(Registers& registers, const std::vector<Register>& to, const Type& type,
                   Mask active, const Lanes<const std::byte*>& data) {
  const int bytes = type.bits / 8;
  for (size_t i = 0; i < to.size(); ++i) {
    if (bytes == 4 && !to[i].is_wide) {
      Lanes<uint32_t>& cells = registers.lanes<uint32_t>(to[i]);
      for_each_lane(active, [&](int lane) { std::memcpy(&cells[lane], data[lane] + 4 * i, 4); });
      continue;
    }
    for_each_lane(active, [&](int lane) {
      registers.set(to[i], lane, type.extended(load_bits(data[lane] + i * bytes, bytes)));
    });
  }
}

Action load(Form& form) {
  const bool may_be_uniform = form.has("param");
  const Transfer transfer = Transfer::take_from(form);
  const Address address = form.address(1, transfer.space);
  const std::vector<Register> to =
      form.outputs(0, transfer.length, transfer.type, Form::Width::kAny);
  const std::string_view base = form.operand(1).name;
  const bool is_uniform =
      may_be_uniform && !base.empty() && form.symbols().find(base).space == Space::kParameter;
  return [=, type = Type{"", transfer.type.kind, transfer.type.width()}](Warp& warp, Mask active) {
    Accesses accesses(warp, transfer.space, transfer.bytes(), transfer.order.coherence);
    if (accesses.is_ordinary()) {
      return set_registers(warp.registers, to, type, active,
                           accesses.read_lanes(active, address.in_lanes(warp.registers)));
    }
    const int bytes = transfer.element_bytes();
    const auto read = [&](int lane, const auto& put) {
      const std::byte* data = accesses.read(lane, address.in(warp.registers, lane));
      for (size_t i = 0; i < to.size(); ++i)
        put(to[i], type.extended(load_bits(data + i * bytes, bytes)));
    };
    if (is_uniform && active == warp.live())
      return read(0, [&](Register which, uint64_t value) { warp.registers.fill(which, value); });
    for_each_lane(active, [&](int lane) {
      read(lane, [&](Register which, uint64_t value) { warp.registers.set(which, lane, value); });
    });
  };
}

Action store(Form& form) {
  const Transfer transfer = Transfer::take_from(form);
  return [=, address = form.address(0, transfer.space),
          from = form.inputs(1, transfer.length, transfer.type, Form::Width::kAny)](Warp& warp,
                                                                                    Mask active) {
    Accesses accesses(warp, transfer.space, transfer.bytes(), transfer.order.coherence);
    transfer.order.begin(accesses);
    // Each element overwrites the spare bytes of the one before it.
    Lanes<std::array<std::byte, 8 * sizeof(uint64_t)>> values;
    const size_t bytes = transfer.element_bytes();
    for (size_t i = 0; i < from.size(); ++i) {
      const auto gather = [&](const auto& cells) {
        for (int lane = 0; lane < kWarpSize; ++lane)
          std::memcpy(&values[lane][i * bytes], &cells[lane], sizeof(cells[lane]));
      };
      from[i].is_wide ? gather(warp.registers.lanes<uint64_t>(from[i]))
                      : gather(warp.registers.lanes<uint32_t>(from[i]));
    }
    const Lanes<uint64_t> addresses = address.in_lanes(warp.registers);
    if (accesses.is_ordinary())
      return accesses.write_lanes(active, addresses, values[0].data(), sizeof(values[0]));
    for_each_lane(active,
                  [&](int lane) { accesses.write(lane, addresses[lane], values[lane].data()); });
  };
}

Action fence(Form& form) {
  if (form.has("proxy") || form.has("mbarrier_init")) {
    const bool covers_shared = form.has("async") && !form.has("global");
    form.ignore_with_prefix("");
    // The others order what the machine keeps in order anyway.
    if (!covers_shared) return do_nothing;
    return [](Warp& warp, Mask /*active*/) { warp.block().proxy_fences.fence(); };
  }
  form.ignore({"sc", "acq_rel", "acquire", "release"});
  return
      [scope = take_scope(form)](Warp& warp, Mask /*active*/) { warp.block().fence(warp, scope); };
}

// What a discarded line of the cache held is lost, so the machine overwrites it with junk.
Action discard(Form& form) {
  constexpr size_t kLineBytes = 128;
  form.ignore({"L2"});
  const Space space = take_space(form);
  if (form.integer(1) != kLineBytes) Form::refuse();
  return [=, address = form.address(0, space)](Warp& warp, Mask active) {
    Accesses accesses(warp, space, kLineBytes);
    std::array<std::byte, kLineBytes> junk;
    junk.fill(warp.block().grid().junk);
    for_each_lane(active, [&](int lane) {
      accesses.write(lane, address.in(warp.registers, lane), junk.data());
    });
  };
}

Action control_dependent_launch(Form& form) {
  if (form.require_one_of({"wait", "launch_dependents"}) == 0)
    return [](Warp& /*warp*/, Mask /*active*/) { races::wait_for_last_launch(); };
  return [](Warp& warp, Mask /*active*/) { races::let_next_launch_start(warp.index()); };
}

}  // namespace

Action decode_memory_access(Form& form) {
  if (form.is({"ld", "ldu"})) return load(form);
  if (form.is({"st"})) return store(form);
  if (form.is({"fence", "membar"})) return fence(form);
  if (form.is({"discard"})) return discard(form);
  if (form.is({"griddepcontrol"})) return control_dependent_launch(form);
  // These change only how long a kernel takes.
  if (!form.is({"prefetch", "prefetchu", "createpolicy", "applypriority", "nanosleep", "pmevent",
                "setmaxnreg"}))
    return {};
  form.ignore_with_prefix("");
  return do_nothing;
}

}  // namespace kvassay::emulator::ptx
