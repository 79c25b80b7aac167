// Parses JSON as people save it: in UTF-8, UTF-16 or UTF-32, with or without a byte-order mark, and
// with comments, trailing commas and Python's bare NaN and Infinity. The bare words become the
// strings "nan", "inf" and "-inf".
#pragma once

#include <cstdint>
#include <limits>
#include <nlohmann/json_fwd.hpp>
#include <string_view>

namespace kvassay::harness {

inline constexpr size_t kMaxNesting = 32;

// Throws FileError for a syntax error, for a repeated key, and if the tree would take more than
// `max_memory` bytes. If the nearest double to a number could be mistaken for an integer or for a
// rounding tie, the number is kept more precisely, as a binary value that holds a Number.
nlohmann::json parse_json(std::string_view bytes,
                          int64_t max_memory = std::numeric_limits<int64_t>::max());

}  // namespace kvassay::harness
