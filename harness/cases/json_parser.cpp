#include "harness/cases/json_parser.h"

#include <fmt/format.h>

#include <bit>
#include <cfenv>
#include <cmath>
#include <cstring>
#include <limits>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "harness/cases/element.h"
#include "harness/cases/file_error.h"
#include "harness/cases/text_file.h"

namespace kvassay::harness {
namespace {

using nlohmann::json;

std::string quote_bare_floats(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 3> kWords{
      {{"NaN", R"("nan")"}, {"Infinity", R"("inf")"}, {"-Infinity", R"("-inf")"}}};
  std::string result;
  result.reserve(text.size());
  bool in_string = false;
  for (size_t at = 0; at < text.size();) {
    const auto* word = std::ranges::find_if(kWords, [&](const auto& entry) {
      return !in_string && text[at] == entry.first[0] && text.substr(at).starts_with(entry.first);
    });
    if (word != kWords.end()) {
      result += word->second;
      at += word->first.size();
      continue;
    }
    if (text[at] == '"') in_string = !in_string;
    if (text[at] == '\\' && in_string && at + 1 < text.size()) result += text[at++];
    result += text[at++];
  }
  return result;
}

Number parse_rounding(const std::string& text, int direction) {
  std::fesetround(direction);
  const Number value = std::strtold(text.c_str(), nullptr);
  std::fesetround(FE_TONEAREST);
  return value;
}

// Rounds to odd, after which rounding to any narrower format is as if it were the only one.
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

class TreeBuilder : public json::json_sax_t {
 public:
  explicit TreeBuilder(json& root) : root_(root) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string& text) override {
    return add(precise_number(value, text));
  }
  bool string(std::string& value) override { return add(std::move(value)); }
  bool binary(json::binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override { return open(json::object()); }
  bool start_array(size_t /*size*/) override { return open(json::array()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(std::string& name) override {
    open_.back().key = name;
    if (open_.back().value->contains(name)) throw FileError(path(), "this key is given twice");
    return true;
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const json::exception& error) override {
    // Drops the library's "[json.exception...] " tag, and the end of a very long token.
    const std::string_view text = error.what();
    throw FileError(path(),
                    fmt::format("not valid JSON: {:.300}", text.substr(text.find(' ') + 1)));
  }

 private:
  struct Container {
    json* value;
    std::string key;
  };

  json& place(json value) {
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
      throw FileError(path(), fmt::format("nested deeper than the limit of {}", kMaxNesting));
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
  std::vector<Container> open_;
};

}  // namespace

json parse_json(std::string_view bytes) {
  const std::string text = quote_bare_floats(to_utf8(bytes));
  if (text.find_first_not_of(" \t\r\n") == std::string::npos) throw FileError("the file is empty");
  // The parser would take a zero byte for the end of the file.
  if (const size_t at = text.find('\0'); at != std::string::npos) {
    throw FileError(fmt::format("not valid JSON: a zero byte at offset {}", at));
  }
  json root;
  TreeBuilder builder(root);
  json::sax_parse(text, &builder);
  return root;
}

}  // namespace kvassay::harness
