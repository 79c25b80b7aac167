#pragma once

#include <array>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace kvassay {

// Named for the Python exception that is raised.
enum class ErrorKind : uint8_t {
  kValueError,
  kTypeError,
  kNotImplementedError,
  kIndexError,
  kAssertionError,
  kRuntimeError
};

inline constexpr std::array<std::string_view, 6> kErrorKindNames{
    "ValueError", "TypeError",      "NotImplementedError",
    "IndexError", "AssertionError", "RuntimeError"};

constexpr std::string_view kind_name(ErrorKind kind) {
  return kErrorKindNames.at(static_cast<size_t>(kind));
}

// Thrown for a call that breaks a rule. Nothing has been launched or written.
class Error : public std::runtime_error {
 public:
  Error(std::string rule, ErrorKind kind, const std::string& message)
      : std::runtime_error(message), rule_(std::move(rule)), kind_(kind) {}

  const std::string& rule() const { return rule_; }  // A stable id: "{op}.{argument}.{check}".
  ErrorKind kind() const { return kind_; }

 private:
  std::string rule_;
  ErrorKind kind_;
};

inline std::string describe(const Error& error) {
  return std::string(kind_name(error.kind())) + ": " + error.what() + " [" + error.rule() + "]";
}

}  // namespace kvassay
