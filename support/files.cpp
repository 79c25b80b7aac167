#include "support/files.h"

#include "support/cannot_run.h"
#include "support/file_error.h"
#include "support/text_file.h"

namespace kvassay::support {

namespace fs = std::filesystem;

std::string load(const fs::path& path) {
  std::string text;
  load_with(path, [&] { text = read_file(path); });
  return text;
}

void save(const fs::path& path, std::string_view text) {
  save_with(path, [&] { write_file_durably(path, text); });
}

void load_with(const fs::path& path, const std::function<void()>& read) {
  try {
    read();
  } catch (const FileError& error) {
    throw CannotRun(path.string() + ": " + error.what());
  }
}

void save_with(const fs::path& path, const std::function<void()>& write) {
  std::error_code error;
  if (path.has_parent_path()) fs::create_directories(path.parent_path(), error);
  if (error) throw CannotRun("cannot write " + path.string() + ": " + error.message());
  try {
    write();
  } catch (const FileError& failure) {
    throw CannotRun(failure.what());
  }
}

}  // namespace kvassay::support
