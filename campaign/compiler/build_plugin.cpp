#include "campaign/compiler/build_plugin.h"

#include <fmt/format.h>

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "campaign/compiler/nvcc.h"
#include "campaign/installation.h"
#include "harness/specs/backend_abilities.h"
#include "support/child_process.h"
#include "support/files.h"
#include "support/scratch_folder.h"
#include "support/text.h"

namespace kvassay::campaign {
namespace {

namespace fs = std::filesystem;

// A plug-in must be built by the compiler whose sanitizer runtime the worker has. A build folder
// has a link to that compiler.
std::string find_clang() {
  const fs::path link = installed("libexec/kvassay") / "clang++";
  return fs::exists(link) ? link.string() : KVASSAY_CLANG;
}

constexpr const char* kHowToGetClang =
    "Install it with `conda install -c conda-forge clangxx=" KVASSAY_CLANG_MAJOR
    " compiler-rt=" KVASSAY_CLANG_MAJOR "`, or with `apt-get install clang-" KVASSAY_CLANG_MAJOR
    " libclang-rt-" KVASSAY_CLANG_MAJOR "-dev`.";

support::Words joined(std::initializer_list<support::Words> parts) {
  support::Words words;
  for (const support::Words& part : parts) words.insert(words.end(), part.begin(), part.end());
  return words;
}

support::Words words_of(std::string_view text) {
  const std::vector<std::string_view> parts = support::split(text, ' ');
  return {parts.begin(), parts.end()};
}

void run_tool(const support::Words& command, std::string_view remedy) {
  if (support::run_program(command, remedy) != 0) throw support::CannotRun(command[0] + " failed");
}

bool is_source(const std::string& word) {
  const std::string suffix = fs::path(word).extension();
  return !word.starts_with('-') &&
         (suffix == ".c" || suffix == ".cc" || suffix == ".cpp" || suffix == ".cu");
}

void build_with_sanitizers(const support::Words& sources, support::Words flags,
                           const std::string& out) {
  const support::ScratchFolder scratch(fs::temp_directory_path());
  flags = joined({{"-O2", "-fPIC", "-Qunused-arguments"}, words_of(KVASSAY_EMULATED_FLAGS), flags});
  const std::string clang = find_clang();
  support::Words objects;
  for (const std::string& source : sources) {
    objects.push_back(fmt::format("{}/{}.o", scratch.path(), objects.size()));
    const support::Words language =
        source.ends_with(".c") ? support::Words{"-x", "c"} : support::Words{"-std=c++20"};
    run_tool(joined({{clang}, flags, language, {"-c", source, "-o", objects.back()}}),
             kHowToGetClang);
  }
  // The worker contains our own kernels. -Bsymbolic keeps their symbols from replacing the
  // plug-in's.
  run_tool(joined({{clang, "-shared", "-o", out},
                   objects,
                   flags,
                   {"-Wl,-Bsymbolic,--wrap=__asan_memcpy,--wrap=__asan_memset"}}),
           kHowToGetClang);
}

// The library gets PTX for the PTX machine, and native code for this computer's GPU if there is
// one.
void build_with_nvcc(const BuildOptions& options, const support::Words& flags) {
  const Nvcc nvcc = Nvcc::find(options.flags);
  support::Words targets;
  if (std::ranges::none_of(flags, [](const std::string& flag) {
        return flag.starts_with('-') && flag.find("arch") != std::string::npos;
      })) {
    targets.emplace_back("-gencode=arch=compute_80,code=compute_80");
    if (nvcc.sees_gpu()) {
      targets.emplace_back("-arch=native");
    } else if (harness::abilities_of(options.backend).is_gpu) {
      throw support::CannotRun(
          "no GPU answers, so name the one to build for, as in: -- -arch=sm_90");
    }
  }
  run_tool(joined({{nvcc.program()},
                   words_of("-std=c++20 -O3 -lineinfo -Xcompiler -fPIC"),
                   options.is_program ? support::Words{} : support::Words{"-shared"},
                   targets,
                   {"-o", options.out},
                   options.sources,
                   nvcc.flags_for_shared_runtime(),
                   flags}),
           "");
}

}  // namespace

void build_plugin(const BuildOptions& options) {
  const support::Words& sources = options.sources;
  const support::Words flags = joined({{"-I", installed("include")},
                                       options.flags,
                                       {"-isystem", installed("share/kvassay/include")}});
  if (is_source(options.out)) throw support::CannotRun("--out must not name a source file");
  for (const std::string& source : sources) {
    if (!is_source(source)) throw support::CannotRun(source + " is no .c, .cc, .cpp or .cu file");
    if (access(source.c_str(), R_OK) != 0)
      throw support::CannotRun(source + ": " + std::strerror(errno));
  }
  const bool has_cuda = std::ranges::any_of(
      sources, [](const std::string& source) { return source.ends_with(".cu"); });
  if (options.is_program && !has_cuda) throw support::CannotRun("--program needs a .cu file");
  const bool wants_sanitizers = harness::abilities_of(options.backend).is_sanitized;
  if (has_cuda && wants_sanitizers)
    throw support::CannotRun(
        "CUDA source runs on the PTX machine, and not on the emulator; leave out --backend");
  if (wants_sanitizers || (options.backend.empty() && !has_cuda))
    return build_with_sanitizers(sources, flags, options.out);
  build_with_nvcc(options, flags);
}

}  // namespace kvassay::campaign
