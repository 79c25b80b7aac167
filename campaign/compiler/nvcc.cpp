#include "campaign/compiler/nvcc.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <vector>

#include "campaign/installation.h"
#include "support/cannot_run.h"
#include "support/text.h"

namespace kvassay::campaign {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> folders_that_may_hold_nvcc() {
  std::vector<fs::path> folders;
  for (const auto& [variable, below] : {std::pair{"PATH", ""}, {"CUDA_HOME", "bin"}}) {
    const char* value = std::getenv(variable);
    for (const std::string_view folder : support::split(value != nullptr ? value : "", ':'))
      folders.push_back(fs::path(folder) / below);
  }
  folders.emplace_back("/usr/local/cuda/bin");
  // In a wheel, nvcc comes from a neighbouring Python package. In a build folder, it is among the
  // fetched tools.
  folders.push_back(installed("../nvidia/cu13/bin"));
  folders.push_back(installed("../toolchain/cuda/bin"));
  return folders;
}

// Finds libcudart by any version. The PyPI and conda packages may lack the unversioned name, which
// `-lcudart` needs.
fs::path runtime_in(const fs::path& folder) {
  std::error_code error;
  for (const fs::path& file : fs::directory_iterator(folder, error)) {
    if (file.filename().string().starts_with("libcudart.so")) return file;
  }
  return {};
}

}  // namespace

Nvcc Nvcc::find(const support::Words& flags) {
  if (const char* named = std::getenv("CUDACXX"); named != nullptr && *named != '\0')
    return {named, flags};
  for (const fs::path& folder : folders_that_may_hold_nvcc()) {
    if (access((folder / "nvcc").c_str(), X_OK) == 0) return {folder / "nvcc", flags};
  }
  throw support::CannotRun(
      "CUDA source needs nvcc, and there is none on the PATH or in CUDA_HOME. It comes with the "
      "CUDA Toolkit, and with kvassay's extra `nvcc`: pip install 'kvassay[nvcc]'");
}

std::string Nvcc::plan(const support::Words& flags) const {
  support::Words command{"env", program_, "--dryrun", "-x", "cu", "-c", "/dev/null"};
  command.insert(command.end(), flags.begin(), flags.end());
  support::ChildProcess probe(command);
  probe.wait_until(support::Deadline().within(60));
  return probe.output();
}

Nvcc::Nvcc(std::string program, const support::Words& flags)
    : program_(std::move(program)), settings_(plan(flags)) {
  if (settings_.find("Failed to preprocess host compiler") == std::string::npos) return;
  throw support::CannotRun(
      "nvcc needs g++, and cannot run it. Install one that nvcc supports, as with `apt-get install "
      "g++` or `conda install -c conda-forge gxx=14`.");
}

// Without a GPU nvcc only warns, and builds for an architecture of its own choice.
bool Nvcc::sees_gpu() const {
  return plan({"-arch=native"}).find("Cannot find valid GPU") == std::string::npos;
}

// The PTX machine can replace the CUDA runtime only if that is a shared library. The loader still
// has to find the real one.
support::Words Nvcc::flags_for_shared_runtime() const {
  constexpr std::string_view kTop = "#$ TOP=";
  for (const std::string_view line : support::split(settings_, '\n')) {
    if (!line.starts_with(kTop)) continue;
    for (const char* folder : {"lib64", "lib", "targets/x86_64-linux/lib"}) {
      const fs::path runtime = runtime_in(fs::weakly_canonical(line.substr(kTop.size())) / folder);
      if (runtime.empty()) continue;
      return {"-cudart",
              "none",
              "-L" + runtime.parent_path().string(),
              "-l:" + runtime.filename().string(),
              "-Xlinker",
              fmt::format("-rpath={}", runtime.parent_path().string())};
    }
  }
  return {"-cudart", "shared"};
}

}  // namespace kvassay::campaign
