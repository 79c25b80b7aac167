#include "harness/judging/refusals.h"

#include <fmt/format.h>

namespace kvassay::harness {
namespace {

std::string describe(const ExpectedError& error) {
  return fmt::format("{}{}{}", error.kind ? kind_name(*error.kind) : "an error",
                     error.message ? ": " + *error.message : "",
                     error.rule ? " [" + *error.rule + "]" : "");
}

}  // namespace

std::optional<Fault> check_refusal(const std::optional<ExpectedError>& wanted,
                                   const std::optional<Error>& got) {
  if (!wanted && !got) return std::nullopt;
  if (!wanted)
    return Fault{"a call was refused that should run", "got " + describe(*got),
                 Fault::Kind::kRefusal};
  if (!got)
    return Fault{"a call ran that should be refused", "expected " + describe(*wanted),
                 Fault::Kind::kRefusal};
  if (wanted->kind.value_or(got->kind()) == got->kind() &&
      wanted->message.value_or(got->what()) == got->what() &&
      wanted->rule.value_or(got->rule()) == got->rule()) {
    return std::nullopt;
  }
  return Fault{"the wrong error was raised",
               fmt::format("expected {}\ngot      {}", describe(*wanted), describe(*got)),
               Fault::Kind::kRefusal};
}

std::optional<ExpectedError> as_expected(const std::optional<Error>& error) {
  if (!error) return std::nullopt;
  return ExpectedError{error->kind(), error->what(), error->rule()};
}

}  // namespace kvassay::harness
