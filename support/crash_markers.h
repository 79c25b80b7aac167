// Lists the words that start each kind of crash report in a child process's output.
#pragma once

#include <array>
#include <string_view>

namespace kvassay::support::marker {

inline constexpr std::string_view kEmulator = "emulator: ";
inline constexpr std::string_view kAccess = "access: a ";
inline constexpr std::string_view kUndefinedBehaviour = "runtime error: ";
inline constexpr std::string_view kUncaughtException = "  what():  ";
inline constexpr std::string_view kAddressSanitizer = "ERROR: AddressSanitizer: ";
inline constexpr std::string_view kPythonStack = "(most recent call first)";
inline constexpr std::string_view kComputeSanitizer = "========= ";

inline constexpr std::array kAll{kEmulator,          kAccess,           kUndefinedBehaviour,
                                 kUncaughtException, kAddressSanitizer, kPythonStack,
                                 kComputeSanitizer};

}  // namespace kvassay::support::marker
