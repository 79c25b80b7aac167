// The log through which the processes of `kvassay exec` tell the command what their kernels did.
// Each record is appended with one write, so that those of several processes do not mix.
#pragma once

namespace kvassay::support::exec_log {

inline constexpr const char* kPathVariable = "KVASSAY_EXEC_LOG";
inline constexpr const char* kSeedVariable = "KVASSAY_EXEC_SEED";

// A record has these fields: its kind, the kernel's name, the running test, a title, the source
// lines that tell it from others with that title, and details.
inline constexpr char kBetweenFields = '\x1f';
inline constexpr char kAfterRecord = '\x1e';

enum class Kind : char {
  kRan = 'r',
  kFault = 'f',
  kNotSupported = 'n',
  kRefused = 'x',
  kRemark = 'm'
};

}  // namespace kvassay::support::exec_log
