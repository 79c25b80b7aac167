#include "campaign/installation.h"

#include <fmt/format.h>

#include <cstdlib>

#include "support/text.h"

namespace kvassay::campaign {
namespace {

namespace fs = std::filesystem;

std::string variable(const char* name, const std::string& otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

fs::path own_folder() { return fs::read_symlink("/proc/self/exe").parent_path(); }

}  // namespace

fs::path installed(std::string_view relative_path) {
  return fs::weakly_canonical(own_folder().parent_path() / relative_path);
}

fs::path worker_program(std::string_view backend) {
  return fs::absolute(variable("KVASSAY_WORKER_DIR", own_folder())) /
         fmt::format("kvassay-worker-{}", backend);
}

fs::path properties_program(std::string_view backend) {
  return worker_program(backend).replace_filename(fmt::format("kvassay-properties-{}", backend));
}

fs::path simulator_program(std::string_view backend) {
  return worker_program(backend).replace_filename(fmt::format("kvassay-simulator-{}", backend));
}

support::Words python_command(std::string_view module) {
  // With -P, no file in the current folder can stand in for a module that the package needs.
  return {variable("KVASSAY_PYTHON", "python3"), "-P", "-m", std::string(module)};
}

std::string own_command(const char* program) {
  // A wrapper sets this variable to its own words, with ASCII's unit separator between them.
  const std::string words = variable("KVASSAY_COMMAND", program);
  std::string command;
  for (const std::string_view word : support::split(words, '\x1f'))
    command += (command.empty() ? "" : " ") + support::shell_quoted(word);
  return command;
}

support::Environment python_environment() {
  // In a build folder the package is not installed.
  const fs::path built = installed("site-packages");
  if (!fs::exists(built)) return {};
  const std::string others = variable("PYTHONPATH", "");
  return {{"PYTHONPATH", built.string() + (others.empty() ? "" : ":") + others}};
}

}  // namespace kvassay::campaign
