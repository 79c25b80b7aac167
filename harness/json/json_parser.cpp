#include "harness/json/json_parser.h"

#include <fmt/format.h>
#include <rapidjson/encodedstream.h>
#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include <bit>
#include <cfenv>
#include <charconv>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "harness/cases/element.h"
#include "support/file_error.h"

namespace kvassay::harness {
namespace {

using nlohmann::json;

constexpr unsigned kParseFlags =
    rapidjson::kParseValidateEncodingFlag | rapidjson::kParseCommentsFlag |
    rapidjson::kParseTrailingCommasFlag | rapidjson::kParseNanAndInfFlag |
    rapidjson::kParseNumbersAsStringsFlag;

// RapidJSON's stream detects the encoding. This adds the line and column, for messages.
class TextStream : public rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> {
 public:
  using AutoUTFInputStream::AutoUTFInputStream;

  // RapidJSON calls it by this name, through a template.
  // NOLINTNEXTLINE(readability-identifier-naming,bugprone-derived-method-shadowing-base-method)
  Ch Take() {
    const Ch unit = AutoUTFInputStream::Take();
    line_ += unit == '\n' ? 1 : 0;
    column_ = unit == '\n' ? 1 : column_ + 1;
    return unit;
  }
  std::string position() const { return fmt::format("line {}, column {}", line_, column_); }

 private:
  int64_t line_ = 1;
  int64_t column_ = 1;
};

Number parse_rounding(const std::string& text, int direction) {
  std::fesetround(direction);
  const Number value = std::strtold(text.c_str(), nullptr);
  std::fesetround(FE_TONEAREST);
  return value;
}

// Parses with round-to-odd, so that a later rounding to any narrower format gives the same result
// as a single rounding would.
Number parse_to_odd(const std::string& text) {
  const Number below = parse_rounding(text, FE_DOWNWARD);
  const Number above = parse_rounding(text, FE_UPWARD);
  if (below == above) return below;
  return std::fmod(below / (above - below), 2) != 0 ? below : above;
}

json precise_number(double nearest, const std::string& text) {
  constexpr uint64_t kBitsBelowFloatTie = (uint64_t{1} << 28) - 1;
  if ((std::bit_cast<uint64_t>(nearest) & kBitsBelowFloatTie) != 0 &&
      nearest != std::trunc(nearest)) {
    return nearest;
  }
  const Number precise = parse_to_odd(text);
  if (precise == nearest) return nearest;
  std::vector<uint8_t> bytes(sizeof(precise));
  std::memcpy(bytes.data(), &precise, sizeof(precise));
  return json::binary(std::move(bytes));
}

template <class T>
bool parse_whole(std::string_view text, T& value) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return end == text.end() && error == std::errc();
}

// Returns null unless the text is a number that a double can hold.
json parse_number(std::string_view text) {
  if (uint64_t natural = 0; parse_whole(text, natural)) return natural;
  if (int64_t negative = 0; parse_whole(text, negative)) return negative;
  double nearest = 0;
  if (!parse_whole(text, nearest)) {
    // The parse also fails for a number so small that it rounds to 0.
    const Number precise = parse_to_odd(std::string(text));
    return std::abs(precise) < 1 ? precise_number(static_cast<double>(precise), std::string(text))
                                 : json();
  }
  if (std::isnan(nearest)) return "nan";
  if (std::isinf(nearest)) return nearest > 0 ? "inf" : "-inf";
  return precise_number(nearest, std::string(text));
}

class TreeBuilder : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, TreeBuilder> {
 public:
  TreeBuilder(json& root, const TextStream& stream, int64_t max_memory)
      : root_(root), stream_(stream), memory_left_(max_memory) {}

  // RapidJSON calls these by their names, through a template.
  // NOLINTBEGIN(readability-identifier-naming,bugprone-derived-method-shadowing-base-method)
  bool Null() { return add(nullptr); }
  bool Bool(bool value) { return add(value); }
  bool StartObject() { return open(json::object()); }
  bool StartArray() { return open(json::array()); }
  bool EndObject(size_t /*size*/) { return close(); }
  bool EndArray(size_t /*size*/) { return close(); }

  bool RawNumber(const char* text, size_t length, bool /*is_copy*/) {
    json number = parse_number({text, length});
    if (number.is_null()) fail(rapidjson::GetParseError_En(rapidjson::kParseErrorNumberTooBig));
    return add(std::move(number));
  }

  bool String(const char* text, size_t length, bool /*is_copy*/) {
    charge(length);
    return add(std::string(text, length));
  }

  bool Key(const char* text, size_t length, bool /*is_copy*/) {
    charge(kNodeBytes + length);
    auto& [object, key] = open_.back();
    key.assign(text, length);
    if (object->contains(key))
      throw support::FileError(path(),
                               "this key is given twice, the second time at " + stream_.position());
    return true;
  }
  // NOLINTEND(readability-identifier-naming,bugprone-derived-method-shadowing-base-method)

  [[noreturn]] void fail(std::string_view cause) const {
    throw support::FileError(path(),
                             fmt::format("not valid JSON at {}: {}", stream_.position(), cause));
  }

 private:
  struct Container {
    json* value;
    std::string key;
  };

  // What a string, a container or a key takes on the heap, apart from its contents.
  static constexpr size_t kNodeBytes = 96;

  void charge(size_t bytes) {
    memory_left_ -= static_cast<int64_t>(bytes);
    if (memory_left_ < 0)
      throw support::FileError(path(),
                               "reading the text takes more memory than --max-memory allows");
  }

  json& place(json value) {
    // A list that doubles its capacity briefly holds three times its size.
    charge(3 * sizeof(json) + (value.is_number() ? 0 : kNodeBytes));
    if (open_.empty()) return root_ = std::move(value);
    const auto& [parent, key] = open_.back();
    return parent->is_array() ? parent->emplace_back(std::move(value))
                              : (*parent)[key] = std::move(value);
  }

  bool add(json value) {
    place(std::move(value));
    return true;
  }

  bool open(json container) {
    if (open_.size() == kMaxNesting) {
      throw support::FileError(path(),
                               fmt::format("nested deeper than the limit of {}", kMaxNesting));
    }
    open_.push_back({&place(std::move(container)), ""});
    return true;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  std::string path() const {
    std::string text;
    for (const Container& container : open_) {
      if (container.value->is_array()) {
        const size_t open_items = &container == &open_.back() ? 0 : 1;
        text += fmt::format("[{}]", container.value->size() - open_items);
      } else if (!container.key.empty()) {
        text += fmt::format("{}{:.100}", text.empty() ? "" : ".", container.key);
      }
    }
    return text;
  }

  json& root_;
  const TextStream& stream_;
  int64_t memory_left_;
  std::vector<Container> open_;
};

}  // namespace

json parse_json(std::string_view bytes, int64_t max_memory) {
  rapidjson::MemoryStream memory(bytes.data(), bytes.size());
  TextStream stream(memory);
  json root;
  TreeBuilder builder(root, stream, max_memory);
  const rapidjson::ParseResult result =
      rapidjson::GenericReader<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>()
          .Parse<kParseFlags>(stream, builder);

  // RapidJSON takes a zero byte for the end of the file.
  const bool has_stopped = stream.Peek() == 0;
  if (has_stopped && memory.Tell() < bytes.size()) builder.fail("The text holds a zero byte.");
  if (!result.IsError()) return root;
  if (result.Code() == rapidjson::kParseErrorDocumentEmpty)
    throw support::FileError("the file is empty");
  builder.fail(has_stopped ? "The file ends too early."
                           : rapidjson::GetParseError_En(result.Code()));
}

}  // namespace kvassay::harness
