// One value of a parsed JSON file. It knows its path in the file, so that every error can name it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "harness/cases/tensor_data.h"

namespace kvassay::harness {

// Every accessor throws FileError if the value is not what it asks for.
class JsonNode {
 public:
  static JsonNode parse(std::string_view bytes);
  static JsonNode parse(std::string_view bytes, int64_t max_memory);

  [[noreturn]] void fail(const std::string& cause) const;
  const std::string& path() const { return path_; }  // Such as "args.q.shape".
  std::string excerpt() const;                       // The value, cut short, for messages.

  std::string text() const;  // The whole value, on one line and with its keys in order.
  JsonNode renamed(std::string path) const { return {value_, std::move(path)}; }

  bool is_flag() const;
  bool is_integer() const;
  bool is_string() const;
  bool is_list() const;
  bool is_object() const;

  bool flag() const;
  std::string string() const;
  Number number() const;  // Takes "nan", "inf", "-inf", true and false too.
  Number whole_number(Number least, Number most) const;
  int64_t integer() const;
  int64_t integer(int64_t least, int64_t most) const;
  Integers integers() const;
  DType dtype() const;
  // The index of this string in `names`, in any letter case and with or without `prefix`.
  size_t choice(std::span<const std::string_view> names, std::string_view prefix = {}) const;

  std::vector<JsonNode> items() const;
  std::vector<std::pair<std::string, JsonNode>> members() const;
  void allow_keys(std::span<const std::string_view> keys) const;
  void allow_keys(std::initializer_list<std::string_view> keys) const;
  std::optional<JsonNode> find(std::string_view key) const;  // A null counts as absent.
  JsonNode at(std::string_view key) const;

  // This and for_each_value() handle lists that are too long to make a node for each value. The
  // list may be flat, or nested as `shape` says.
  void check_value_count(std::span<const int64_t> shape, int64_t count) const;
  // Calls `take` with each value. If that returns false, this fails with `complaint`.
  void for_each_value(const std::function<bool(Number)>& take, const std::string& complaint) const;

 private:
  JsonNode(std::shared_ptr<const nlohmann::json> value, std::string path)
      : value_(std::move(value)), path_(std::move(path)) {}

  JsonNode child(const nlohmann::json& value, std::string_view key) const;
  JsonNode child(const nlohmann::json& value, size_t index) const;
  void require(bool holds, std::string_view wanted) const;

  std::shared_ptr<const nlohmann::json> value_;  // Keeps the whole tree alive.
  std::string path_;
};

}  // namespace kvassay::harness
