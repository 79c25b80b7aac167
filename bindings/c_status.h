#pragma once

#include <kvassay/c_api.h>

#include <optional>

#include "core/error.h"

namespace kvassay::bindings {

// The C interface lists the kinds in the same order.
inline KvassayStatus status_of(ErrorKind kind) {
  return static_cast<KvassayStatus>(KVASSAY_VALUE_ERROR + static_cast<int>(kind));
}

inline std::optional<ErrorKind> error_kind_of(KvassayStatus status) {
  if (status < KVASSAY_VALUE_ERROR || status > KVASSAY_INDEX_ERROR) return std::nullopt;
  return static_cast<ErrorKind>(status - KVASSAY_VALUE_ERROR);
}

}  // namespace kvassay::bindings
