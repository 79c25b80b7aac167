#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "harness/cases/case.h"

namespace kvassay::testing {

std::filesystem::path source_dir();
std::filesystem::path bin_dir();

class TempFolder {
 public:
  TempFolder();
  ~TempFolder() { std::filesystem::remove_all(path_); }
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;

  std::string operator/(std::string_view name) const { return path_ / name; }
  const std::filesystem::path& path() const { return path_; }
  std::string write(std::string_view name, std::string_view text) const;  // Gives the path.

 private:
  std::filesystem::path path_;
};

// `text` with its first `old` replaced. Fails the test if there is none.
std::string replaced(std::string_view text, std::string_view old, std::string_view replacement);

inline constexpr std::string_view kScatterCase = R"({
"format": "kvassay-case/1", "op": "scatter_req_token_ids", "note": "Cut to the row: é",
"args": {"flat_in": {"dtype": "int64", "shape": [4], "data": [7, 1, 2, 3]},
         "offsets": {"dtype": "int64", "shape": [3], "data": [0, 1, 4]},
         "req_pool_indices": {"dtype": "int64", "shape": [2], "data": [1, 0]},
         "pool_out": {"dtype": "int32", "shape": [2, 2], "fill": -7}},
"expect": {"tensors": {"pool_out": {"dtype": "int32", "shape": [2, 2], "data": [1, 2, 7, -7]}}}})";

}  // namespace kvassay::testing
