// Tells a state's plug-ins apart. Two files of one name are two plug-ins, but a plug-in whose
// file has moved is still the same one.
#pragma once

#include <string>
#include <vector>

namespace kvassay::campaign {

// A plug-in, and where the last night found it.
struct KnownPlugin {
  bool operator==(const KnownPlugin&) const = default;

  std::string name = {};        // Its backend's name in the state, which no other plug-in has.
  std::string loaded_as = {};   // "plugin" and its file's name.
  std::string path = {};        // Its file, or else its module's name.
  std::string from_state = {};  // Its file's path, relative to the state folder.
};

// Describes the plug-in that `--plugin argument` has loaded. It has no `name` yet.
KnownPlugin locate_plugin(const std::string& argument, std::string loaded_as,
                          const std::string& state_folder);

// Returns the name of the known plug-in that this one is, or else a new name that none of them has.
std::string name_of(const KnownPlugin& plugin, const std::vector<KnownPlugin>& known);

// Adds the plug-in, or replaces the entry of its name.
void remember(const KnownPlugin& plugin, std::vector<KnownPlugin>& known);

}  // namespace kvassay::campaign
