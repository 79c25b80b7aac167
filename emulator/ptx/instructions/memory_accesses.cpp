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
    for_each_lane(active, [&](int lane) {
      // Each element overwrites the spare bytes of the one before it.
      std::array<std::byte, 8 * sizeof(uint64_t)> data;
      for (size_t i = 0; i < from.size(); ++i) {
        const uint64_t value = warp.registers.get(from[i], lane);
        std::memcpy(&data[i * transfer.element_bytes()], &value, sizeof(value));
      }
      accesses.write(lane, address.in(warp.registers, lane), data.data());
    });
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

}  // namespace

Action decode_memory_access(Form& form) {
  if (form.is({"ld", "ldu"})) return load(form);
  if (form.is({"st"})) return store(form);
  if (form.is({"fence", "membar"})) return fence(form);
  if (form.is({"griddepcontrol"}) && form.take("wait"))
    return [](Warp& /*warp*/, Mask /*active*/) { races::wait_for_last_launch(); };
  // These change only how long a kernel takes.
  if (!form.is({"prefetch", "prefetchu", "createpolicy", "applypriority", "nanosleep",
                "griddepcontrol", "pmevent", "setmaxnreg"}))
    return {};
  form.ignore_with_prefix("");
  return do_nothing;
}

}  // namespace kvassay::emulator::ptx
