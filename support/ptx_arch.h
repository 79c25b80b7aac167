// The variable through which a user chooses the GPU that the PTX machine emulates.
#pragma once

namespace kvassay::support {

inline constexpr const char* kPtxArchVariable = "KVASSAY_PTX_ARCH";
inline constexpr const char* kAmpereArch = "sm_80";
inline constexpr const char* kHopperArch = "sm_90";

}  // namespace kvassay::support
