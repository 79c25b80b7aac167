// Reads and writes a case on disk, where it is a JSON file and, if it has large tensors, a
// safetensors file beside that. In contrast, the text from write_case() holds everything and needs
// no second file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "harness/files/case_file.h"

namespace kvassay::harness {

// A tensor with more bytes of values than this is large, unless its values are all the same.
inline constexpr int64_t kMostListedBytes = 64 << 10;

// The JSON of a case, and the folder that holds its safetensors file.
struct CaseText {
  // Text from write_case() has no folder.
  // NOLINTNEXTLINE(google-explicit-constructor,misc-explicit-constructor)
  CaseText(std::string text, std::filesystem::path its_folder = {})
      : json(std::move(text)), folder(std::move(its_folder)) {}

  std::string json;
  std::filesystem::path folder;
};

// These throw FileError.
CaseText read_case_text(const std::filesystem::path& path);
Case read_case_in(const std::filesystem::path& folder, std::string_view json,
                  int64_t max_memory = kDefaultMaxMemory);
Case read_case_file(const std::filesystem::path& path, int64_t max_memory = kDefaultMaxMemory);

// Where write_case_file() puts the large tensors: step.safetensors for step.json.
std::filesystem::path tensor_file_of(const std::filesystem::path& case_path);

enum class Durability : uint8_t { kNone, kOutlastsPowerCut };

// Throws FileError, and then leaves any earlier case of that name as it was. It never replaces a
// safetensors file that kvassay did not write.
void write_case_file(const std::filesystem::path& path, const Case& source,
                     Durability durability = Durability::kNone);
// Like write_case_file(), for the text of a case that needs no safetensors file. If it replaces a
// case that had one, that file is removed.
void write_lone_json(const std::filesystem::path& path, std::string_view json,
                     Durability durability);

// Removes the case's safetensors file too. Ignores a failure.
void remove_case_file(const std::filesystem::path& path);

// Like write_case(), but each large tensor is handed to `store` with a key that is unique in the
// case. `store` returns the JSON that tells a reader where to find the values.
using StoreTensor = std::function<std::string(const std::string& key, const TensorData&)>;
std::string write_case(const Case& source, const StoreTensor& store);

}  // namespace kvassay::harness
