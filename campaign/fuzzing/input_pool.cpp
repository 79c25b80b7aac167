#include "campaign/fuzzing/input_pool.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "campaign/cases/case_storage.h"
#include "fuzz/features.h"
#include "fuzz/protocol.h"
#include "harness/files/case_file.h"
#include "harness/generation/case_generator.h"
#include "support/files.h"

namespace kvassay::campaign {
namespace {

namespace fs = std::filesystem;

constexpr uint8_t kLargestSavedClass = 17;  // Under 64 KiB of values.
constexpr std::string_view kNotePrefix = "Kept by the fuzzer, which made it from ";

std::string note_for(std::string_view choices) {
  std::string note(kNotePrefix);
  for (const unsigned char byte : choices) note += fmt::format("{:02x}", byte);
  return note;
}

std::string choices_in(std::string_view note) {
  std::string choices;
  if (!note.starts_with(kNotePrefix)) return choices;
  for (size_t i = kNotePrefix.size(); i + 2 <= note.size(); i += 2) {
    uint8_t byte = 0;
    std::from_chars(&note[i], &note[i] + 2, byte, 16);
    choices += static_cast<char>(byte);
  }
  return choices;
}

}  // namespace

void InputPool::add_saved(const fs::path& file, std::string_view note, const fuzz::Reply& reply) {
  // Files with other names are the user's, and are never removed.
  if (is_named_by_digest(file)) files_.insert(file.filename());
  add({file.filename(), choices_in(note), reply.size_class}, reply.features);
}

int64_t InputPool::add_found(const fuzz::Reply& reply) {
  return add({"", reply.text, reply.size_class}, reply.features);
}

// Every run ranks the saved inputs in the same order, so two runs on one folder never each remove
// the input that the other has kept.
int64_t InputPool::add(Input input, const std::vector<uint32_t>& features) {
  const auto added = std::make_shared<Input>(std::move(input));
  const auto rank = [](const Input& each) {
    return std::tuple(each.size_class, each.file_name.empty(), std::string_view(each.file_name));
  };
  int64_t gains = 0;
  for (const uint32_t feature : features) {
    if (feature >= best_.size()) best_.resize(feature + 1);
    std::shared_ptr<Input>& best = best_[feature];
    // An input that is too large to save gains nothing for a new shape, or it would gain that shape
    // again each night.
    gains += !best && (added->size_class <= kLargestSavedClass || feature >= fuzz::kShapeFeatures);
    if (!best || rank(*added) < rank(*best)) best = added;
  }
  return gains;
}

std::set<std::shared_ptr<InputPool::Input>> InputPool::kept() const {
  std::set<std::shared_ptr<Input>> inputs;
  for (const std::shared_ptr<Input>& input : best_) {
    if (input && (input->size_class <= kLargestSavedClass || !input->file_name.empty()))
      inputs.insert(input);
  }
  return inputs;
}

void InputPool::save(const harness::CaseGenerator& generator) {
  std::set<std::string> needed;
  for (const std::shared_ptr<Input>& input : kept()) {
    if (input->file_name.empty()) {
      harness::Case call =
          generator(std::vector<uint8_t>(input->choices.begin(), input->choices.end()));
      call.note = note_for(input->choices);
      const std::string text = write_case(call);
      const std::string name = digest(text) + ".json";
      for (const fs::path& folder : folders_) support::save(folder / name, text);
      files_.insert(input->file_name = name);
    }
    needed.insert(input->file_name);
  }
  std::erase_if(files_, [&](const std::string& name) {
    if (needed.contains(name)) return false;
    std::error_code gone_already;
    for (const fs::path& folder : folders_) fs::remove(folder / name, gone_already);
    return true;
  });
}

std::vector<uint8_t> InputPool::best_classes() const {
  std::vector<uint8_t> classes(best_.size());
  std::ranges::transform(best_, classes.begin(),
                         [](const auto& input) { return input ? input->size_class : 0; });
  return classes;
}

std::set<std::string> InputPool::seeds() const {
  std::set<std::string> choices;
  for (const std::shared_ptr<Input>& input : kept()) choices.insert(input->choices);
  choices.erase("");
  return choices;
}

}  // namespace kvassay::campaign
