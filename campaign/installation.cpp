#include "campaign/installation.h"

#include <fmt/format.h>

#include <cstdlib>
#include <fstream>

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
  // This is `python -P -m`, which Python 3.10 lacks. With the current folder off the path, no file
  // there can stand in for a module that the package needs.
  constexpr const char* kRunModule =
      "import sys; sys.path[:] = filter(None, sys.path); import runpy; "
      "runpy.run_module(sys.argv.pop(1), run_name='__main__', alter_sys=True)";
  return {variable("KVASSAY_PYTHON", "python3"), "-c", kRunModule, std::string(module)};
}

std::optional<std::string> why_built_without_cuda() {
  std::ifstream file(installed("share/kvassay/why-no-cuda.txt"));
  std::string why;
  return std::getline(file, why, '\0') ? std::optional(why) : std::nullopt;
}

void offer_own_symbolizer() {
  const fs::path symbolizer = installed("libexec/kvassay/llvm-symbolizer");
  if (fs::exists(symbolizer)) setenv("ASAN_SYMBOLIZER_PATH", symbolizer.c_str(), /*replace=*/0);
}

std::string own_command(const char* program) {
  // A wrapper sets this variable to its own words, with ASCII's unit separator between them.
  const std::string words = variable("KVASSAY_COMMAND", program);
  std::string command;
  for (const std::string_view word : support::split(words, '\x1f'))
    command += (command.empty() ? "" : " ") + support::shell_quoted(word);
  return command;
}

std::string put_first(const fs::path& entry, const char* variable_name) {
  const std::string others = variable(variable_name, "");
  return entry.string() + (others.empty() ? "" : ":") + others;
}

support::Environment python_environment() {
  // In a build folder the package is not installed.
  const fs::path built = installed("site-packages");
  if (!fs::exists(built)) return {};
  return {{"PYTHONPATH", put_first(built, "PYTHONPATH")}};
}

}  // namespace kvassay::campaign
