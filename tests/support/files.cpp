#include "tests/support/files.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <stdexcept>

#include "support/text_file.h"

namespace kvassay::testing {

std::filesystem::path source_dir() { return KVASSAY_SOURCE_DIR; }
std::filesystem::path bin_dir() { return KVASSAY_BIN_DIR; }

TempFolder::TempFolder() {
  std::string name = std::filesystem::temp_directory_path() / "kvassay-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make " + name);
  path_ = name;
}

std::string TempFolder::write(std::string_view name, std::string_view text) const {
  std::filesystem::create_directories((path_ / name).parent_path());
  support::write_file(path_ / name, text);
  return path_ / name;
}

std::string replaced(std::string_view text, std::string_view old, std::string_view replacement) {
  const size_t at = text.find(old);
  EXPECT_NE(at, std::string_view::npos) << "no " << old << " to replace";
  return std::string(text).replace(std::min(at, text.size()), old.size(), replacement);
}

}  // namespace kvassay::testing
