#include "bench/name_filter.h"

#include <fmt/format.h>

#include <array>
#include <stdexcept>

namespace kvassay::bench {

NameFilter::NameFilter(const std::string& expression) {
  if (const int error = regcomp(&pattern_, expression.c_str(), REG_EXTENDED | REG_NOSUB)) {
    std::array<char, 128> cause{};
    regerror(error, &pattern_, cause.data(), cause.size());
    throw std::invalid_argument(
        fmt::format("the filter '{}' is no regular expression: {}", expression, cause.data()));
  }
}

}  // namespace kvassay::bench
