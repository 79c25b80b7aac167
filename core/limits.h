#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "core/fields.h"

namespace kvassay {

// Whether an op accepts all that our kernels can run, or only what SGLang's can.
enum class Limits : uint8_t { kDefault, kSglang };

inline constexpr std::array<std::string_view, 2> kLimitsNames{"default", "sglang"};
constexpr Choices choices_of(Limits /*value*/) { return {kLimitsNames}; }

}  // namespace kvassay
