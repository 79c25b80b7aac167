// JSON as people save it: any encoding of text_file.h, and Python's bare NaN and Infinity, which
// become the strings "nan", "inf" and "-inf".
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

namespace kvassay::harness {

inline constexpr size_t kMaxNesting = 32;

// Throws FileError, for a repeated key too. A number whose nearest double could be mistaken for an
// integer or a rounding tie becomes a binary value that holds a Number.
nlohmann::json parse_json(std::string_view bytes);

}  // namespace kvassay::harness
