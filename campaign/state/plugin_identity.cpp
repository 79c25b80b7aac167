#include "campaign/state/plugin_identity.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "support/text.h"
#include "support/text_file.h"

namespace kvassay::campaign {
namespace {

namespace fs = std::filesystem;

// How strongly a file seems to be a known plug-in with the same file name, from not at all to
// certainly.
enum class Likeness : uint8_t { kAnotherPlugin, kOldFileIsGone, kMovedWithState, kSameFile };

Likeness likeness(const KnownPlugin& old, const KnownPlugin& plugin) {
  std::error_code absent;
  if (old.loaded_as != plugin.loaded_as) return Likeness::kAnotherPlugin;
  if (old.path == plugin.path || fs::equivalent(old.path, plugin.path, absent))
    return Likeness::kSameFile;
  if (!old.from_state.empty() && old.from_state == plugin.from_state)
    return Likeness::kMovedWithState;
  return fs::exists(old.path, absent) ? Likeness::kAnotherPlugin : Likeness::kOldFileIsGone;
}

ptrdiff_t length_of_common_end(const std::string& one, const std::string& other) {
  return std::mismatch(one.rbegin(), one.rend(), other.rbegin(), other.rend()).first - one.rbegin();
}

std::string unused_name(const KnownPlugin& plugin, const std::vector<KnownPlugin>& known) {
  // The state's folders are named by slugs, so those must differ too. A slug keeps only the start
  // of a long name, which is why the number comes first.
  const auto is_taken = [&](const std::string& name) {
    return std::ranges::any_of(known, [&](const KnownPlugin& other) {
      return support::slug(other.name) == support::slug(name);
    });
  };
  if (!is_taken(plugin.loaded_as)) return plugin.loaded_as;
  std::string name = fmt::format("{} in {}", plugin.loaded_as,
                                 fs::path(plugin.path).parent_path().filename().string());
  for (int number = 2; is_taken(name); ++number)
    name = fmt::format("{}. {}", number, plugin.loaded_as);
  return support::printable(name);
}

}  // namespace

KnownPlugin locate_plugin(const std::string& argument, std::string loaded_as,
                          const std::string& state_folder) {
  const fs::path state = state_folder;
  std::error_code absent;
  if (!fs::is_regular_file(argument, absent))
    return {.loaded_as = std::move(loaded_as), .path = argument};
  const fs::path file = fs::canonical(argument);
  return {.loaded_as = std::move(loaded_as), .path = file, .from_state = fs::relative(file, state)};
}

std::string name_of(const KnownPlugin& plugin, const std::vector<KnownPlugin>& known) {
  const auto best = std::ranges::max_element(known, {}, [&](const KnownPlugin& old) {
    return std::pair(likeness(old, plugin), length_of_common_end(old.path, plugin.path));
  });
  const bool is_known = best != known.end() && likeness(*best, plugin) != Likeness::kAnotherPlugin;
  return is_known ? best->name : unused_name(plugin, known);
}

void remember(const KnownPlugin& plugin, std::vector<KnownPlugin>& known) {
  const auto entry = std::ranges::find(known, plugin.name, &KnownPlugin::name);
  (entry != known.end() ? *entry : known.emplace_back()) = plugin;
}

}  // namespace kvassay::campaign
