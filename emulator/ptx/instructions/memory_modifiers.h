// The modifiers that loads, stores and atomics have in common.
#pragma once

#include <cstring>
#include <optional>

#include "emulator/ptx/decoding/form.h"
#include "emulator/ptx/machine/accesses.h"
#include "emulator/runtime/races.h"

namespace kvassay::emulator::ptx {

inline Space take_space(Form& form) {
  // A block is a cluster by itself. The address of a parameter is always a generic one.
  if (form.take_one_of({"shared", "shared::cta", "shared::cluster"})) return Space::kShared;
  if (form.take_one_of({"global", "const"})) return Space::kGlobal;
  form.ignore({"param", "param::entry", "param::func"});
  return form.take("local") ? Space::kLocal : Space::kGeneric;
}

inline races::Scope take_scope(Form& form) {
  form.ignore({"gpu", "gl", "sys"});
  return form.take_one_of({"cta", "cluster"}) ? races::Scope::kBlock : races::Scope::kDevice;
}

inline size_t take_vector_length(Form& form) {
  const std::optional<size_t> which = form.take_one_of({"v2", "v4", "v8"});
  return which ? size_t{2} << *which : 1;
}

inline void ignore_cache_hints(Form& form) {
  form.ignore({"ca", "cg", "cs", "lu", "wb", "wt"});
  form.ignore_with_prefix("L1::");
  form.ignore_with_prefix("L2::");
}

struct MemoryOrder {
  static MemoryOrder take_from(Form& form) {
    const bool releases = form.take_one_of({"release", "acq_rel"}).has_value();
    const bool is_strong = form.take_one_of({"volatile", "relaxed", "acquire", "cv"}) || releases;
    form.ignore({"weak", "mmio"});
    const races::Scope scope = take_scope(form);
    const Coherence strong = scope == races::Scope::kBlock ? Coherence::kBlock : Coherence::kDevice;
    const Coherence weak =
        form.take("nc") || form.is({"ldu"}) ? Coherence::kReadOnly : Coherence::kPlain;
    return {is_strong || form.is({"atom", "red"}) ? strong : weak,
            releases ? std::optional(scope) : std::nullopt};
  }

  void begin(Accesses& accesses) const {
    if (release) accesses.begin_release(*release);
  }

  Coherence coherence;
  std::optional<races::Scope> release;
};

// Values in memory have one of these sizes. A fixed size lets the compiler copy without a call.
inline uint64_t load_bits(const std::byte* from, int bytes) {
  const auto load = [&]<class T>(T value) -> uint64_t {
    std::memcpy(&value, from, sizeof(T));
    return value;
  };
  return bytes == 4   ? load(uint32_t{})
         : bytes == 8 ? load(uint64_t{})
         : bytes == 2 ? load(uint16_t{})
                      : load(uint8_t{});
}

}  // namespace kvassay::emulator::ptx
