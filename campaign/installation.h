// Finds the files that belong to this command. A build folder, a wheel and an installation all have
// bin/, include/ and share/kvassay/ side by side.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "support/child_process.h"

namespace kvassay::campaign {

std::filesystem::path installed(std::string_view relative_path);
std::filesystem::path worker_program(std::string_view backend);
std::filesystem::path properties_program(std::string_view backend);
std::filesystem::path simulator_program(std::string_view backend);
// Returns the command that runs a module of the Python package. It must be started with
// python_environment().
support::Words python_command(std::string_view module);

// Returns the reason that the build recorded, or nothing if the build has the cuda backend.
std::optional<std::string> why_built_without_cuda();
// Makes the sanitizers of all programs started from now on use the symbolizer that came with this
// command, unless there is none or the user has named another. Call this before any thread is
// started.
void offer_own_symbolizer();

// How the user starts kvassay, quoted for a shell. `program` is this process's argv[0].
std::string own_command(const char* program);
// The value of a search path such as PYTHONPATH, with this entry in front.
std::string put_first(const std::filesystem::path& entry, const char* variable_name);
support::Environment python_environment();

}  // namespace kvassay::campaign
