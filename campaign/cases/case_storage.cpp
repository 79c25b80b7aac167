#include "campaign/cases/case_storage.h"

#include <fmt/format.h>

#include "core/arithmetic.h"
#include "harness/files/stored_case.h"
#include "reference/hash.h"
#include "support/files.h"

namespace kvassay::campaign {

namespace fs = std::filesystem;

harness::Case load_case(const std::string& path, int64_t max_memory) {
  harness::Case call;
  support::load_with(path, [&] { call = harness::read_case_file(path, max_memory); });
  return call;
}

void save_case_text(const fs::path& path, std::string_view text) {
  // write_case() writes a large tensor as hex, which has to move to a safetensors file. Any other
  // text is saved byte for byte.
  const bool may_have_large_tensors = std::ssize(text) > 2 * harness::kMostListedBytes &&
                                      text.find(R"("hex": )") != std::string_view::npos;
  constexpr auto kDurability = harness::Durability::kOutlastsPowerCut;
  support::save_with(path, [&] {
    may_have_large_tensors ? write_case_file(path, harness::read_case(text, kInt64Max), kDurability)
                           : write_lone_json(path, text, kDurability);
  });
}

std::string load_case_text(const fs::path& path) {
  std::string json;
  support::load_with(path, [&] {
    harness::CaseText text = harness::read_case_text(path);
    const bool is_whole = text.json.find(R"("safetensors": {)") == std::string::npos;
    json = is_whole ? std::move(text.json)
                    : write_case(harness::read_case_in(text.folder, text.json, kInt64Max));
  });
  return json;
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

}  // namespace kvassay::campaign
