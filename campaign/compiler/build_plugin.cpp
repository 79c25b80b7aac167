#include "campaign/compiler/build_plugin.h"

#include <fmt/format.h>

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "campaign/compiler/cuda_syntax.h"
#include "campaign/installation.h"
#include "support/child_process.h"
#include "support/files.h"
#include "support/scratch_folder.h"
#include "support/text.h"
#include "support/text_file.h"

namespace kvassay::campaign {
namespace {

namespace fs = std::filesystem;

// The worker's sanitizer runtime is this compiler's. A build folder has a link to it.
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

void run_tool(const support::Words& command) {
  const char* remedy = command[0] == "nvcc" ? "It comes with the CUDA Toolkit." : kHowToGetClang;
  if (support::run_program(command, remedy) != 0) throw support::CannotRun(command[0] + " failed");
}

// The commands that nvcc would run, with its settings and its warnings.
std::string plan_of_nvcc(const support::Words& arguments) {
  support::ChildProcess probe(joined({{"env", "nvcc", "--dryrun"}, arguments}));
  probe.wait_until(support::Deadline().within(60));
  return probe.output();
}

// Without a GPU nvcc only warns, and builds for an architecture of its own choice.
support::Words flags_for_this_gpu(const std::string& source) {
  if (plan_of_nvcc({"-arch=native", "-c", source}).find("Cannot find valid GPU") !=
      std::string::npos)
    throw support::CannotRun("no GPU answers, so name the one to build for, as in: -- -arch=sm_90");
  return {"-arch=native"};
}

// The PTX machine stands in for a shared runtime. The loader still has to find the real one, which
// lies in the last folder of nvcc's LIBRARIES.
support::Words flags_for_ptx_machine(const std::string& source) {
  support::Words flags = words_of("-cudart shared -Xfatbin -compress=false");
  const std::string plan = plan_of_nvcc({"-c", source});
  for (const std::string_view line : support::split(plan, '\n')) {
    const size_t folder = line.rfind("\"-L");
    if (!line.starts_with("#$ LIBRARIES=") || folder == std::string_view::npos) continue;
    const std::string_view rest = line.substr(folder + 3);
    flags.insert(flags.end(),
                 {"-Xlinker", fmt::format("-rpath={}", rest.substr(0, rest.find('"')))});
  }
  return flags;
}

bool is_source(const std::string& word) {
  const std::string suffix = fs::path(word).extension();
  return !word.starts_with('-') &&
         (suffix == ".c" || suffix == ".cc" || suffix == ".cpp" || suffix == ".cu");
}

void build_for_emulator(const support::Words& sources, support::Words flags,
                        const std::string& out) {
  const support::ScratchFolder scratch(fs::temp_directory_path());
  const fs::path emulator = installed("share/kvassay/emulator");
  // Without our headers the compiler would take the toolkit's, and blame the user's source.
  if (!fs::exists(emulator / "include/cuda_runtime.h")) {
    throw support::CannotRun(
        fmt::format("the emulator's headers are missing from {}. Build or install kvassay again.",
                    emulator.string()));
  }
  flags = joined({{"-O2", "-fPIC", "-Qunused-arguments", "-Wno-deprecated-this-capture"},
                  words_of(KVASSAY_EMULATED_FLAGS),
                  flags});
  const std::string clang = find_clang();
  support::Words objects;
  for (const std::string& source : sources) {
    const std::string stem = fmt::format("{}/{}", scratch.path(), objects.size());
    objects.push_back(stem + ".o");
    if (source.ends_with(".c")) {
      run_tool(joined({{clang}, flags, {"-x", "c", "-c", source, "-o", objects.back()}}));
      continue;
    }
    const support::Words cxx = joined({{clang, "-I", emulator / "include"}, flags, {"-std=c++20"}});
    const support::Words implicit =
        source.ends_with(".cu") ? support::Words{"-include", "cuda_runtime.h"} : support::Words{};
    run_tool(joined({cxx, implicit, {"-x", "c++", "-E", source, "-o", stem + ".ii"}}));
    support::save(stem + ".ii", without_cuda_syntax(support::read_file(stem + ".ii")));
    run_tool(joined({cxx, {"-c", stem + ".ii", "-o", objects.back()}}));
  }
  run_tool(
      joined({{clang, "-shared", "-o", out},
              objects,
              flags,
              // The worker has our own kernels, and none of their names may replace the plug-in's.
              {"-Wl,-Bsymbolic,--wrap=__asan_memcpy,--wrap=__asan_memset", "-T",
               emulator / "shared_memory.ld"}}));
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
  if (harness::abilities_of(options.backend).is_sanitized)
    return build_for_emulator(sources, flags, options.out);

  const bool has_target = std::ranges::any_of(flags, [](const std::string& flag) {
    return flag.find("arch") != std::string::npos && flag.starts_with('-');
  });
  const bool is_for_ptx = harness::abilities_of(options.backend).interprets_ptx;
  support::Words target;
  if (!has_target)
    target = is_for_ptx ? support::Words{"-gencode=arch=compute_80,code=compute_80"}
                        : flags_for_this_gpu(sources.front());
  run_tool(joined({words_of("nvcc -std=c++20 -O3 -lineinfo -shared -Xcompiler -fPIC"),
                   target,
                   is_for_ptx ? flags_for_ptx_machine(sources.front()) : support::Words{},
                   {"-o", options.out},
                   sources,
                   flags}));
}

}  // namespace kvassay::campaign
