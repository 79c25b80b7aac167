#include "campaign/cases/case_storage.h"

#include <fmt/format.h>

#include "campaign/exit_status.h"
#include "core/arithmetic.h"
#include "harness/files/stored_case.h"
#include "reference/hash.h"
#include "support/file_error.h"
#include "support/text_file.h"

namespace kvassay::cli {

namespace {

namespace fs = std::filesystem;

std::string loading(const fs::path& path, const auto& read) {
  try {
    return read();
  } catch (const support::FileError& error) {
    throw CannotRun(fmt::format("{}: {}", path.string(), error.what()));
  }
}

void saving(const fs::path& path, const auto& write) {
  std::error_code error;
  if (path.has_parent_path()) fs::create_directories(path.parent_path(), error);
  if (error) throw CannotRun(fmt::format("cannot write {}: {}", path.string(), error.message()));
  try {
    write();
  } catch (const support::FileError& failure) {
    throw CannotRun(failure.what());
  }
}

}  // namespace

std::string load(const fs::path& path) {
  return loading(path, [&] { return support::read_file(path); });
}

void save(const fs::path& path, std::string_view text) {
  saving(path, [&] { support::write_file_durably(path, text); });
}

void save_case_text(const fs::path& path, std::string_view text) {
  // write_case() spells a large tensor in hex. Any other text is kept byte for byte.
  const bool may_have_large_tensors = std::ssize(text) > 2 * harness::kMostListedBytes &&
                                      text.find(R"("hex": )") != std::string_view::npos;
  constexpr auto kDurability = harness::Durability::kOutlastsPowerCut;
  saving(path, [&] {
    may_have_large_tensors ? write_case_file(path, harness::read_case(text, kInt64Max), kDurability)
                           : write_lone_json(path, text, kDurability);
  });
}

std::string load_case_text(const fs::path& path) {
  return loading(path, [&] {
    harness::CaseText text = harness::read_case_text(path);
    if (text.json.find(R"("safetensors": {)") == std::string::npos) return std::move(text.json);
    return write_case(harness::read_case_in(text.folder, text.json, kInt64Max));
  });
}

void remove_case(const fs::path& path) { harness::remove_case_file(path); }

std::string digest(std::string_view text) {
  uint64_t state = text.size();
  for (const unsigned char byte : text) state = reference::mix(state + byte + 1);
  return fmt::format("{:016x}", state);
}

bool is_named_by_digest(const fs::path& path) {
  const std::string stem = path.stem();
  return path.extension() == ".json" && stem.size() == 16 &&
         stem.find_first_not_of("0123456789abcdef") == std::string::npos;
}

}  // namespace kvassay::cli
