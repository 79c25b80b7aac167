#include "emulator/source/module.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>

extern "C" {
extern std::byte __ehdr_start[];  // NOLINT(readability-identifier-naming): the linker's.
extern std::byte end[];
extern std::byte kvassay_emulator_shared_begin[];  // From shared_memory.ld.
extern std::byte kvassay_emulator_shared_end[];
}

namespace kvassay::emulator {

constinit const Module program{{__ehdr_start, end},
                               {kvassay_emulator_shared_begin, kvassay_emulator_shared_end}};
constinit Module kernels{{__ehdr_start, end},
                         {kvassay_emulator_shared_begin, kvassay_emulator_shared_end}};

void use_kernels_of(void* library) {
  link_map* loaded = nullptr;
  dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&loaded));
  auto* base = reinterpret_cast<std::byte*>(loaded->l_addr);  // NOLINT(performance-no-int-to-ptr)
  const auto* header = reinterpret_cast<const ElfW(Ehdr)*>(base);
  const auto* segments = reinterpret_cast<const ElfW(Phdr)*>(base + header->e_phoff);
  kernels.image = {base, base};
  for (int i = 0; i < header->e_phnum; ++i)
    kernels.image.end =
        std::max(kernels.image.end, base + segments[i].p_vaddr + segments[i].p_memsz);
  kernels.shared = {static_cast<std::byte*>(dlsym(library, "kvassay_emulator_shared_begin")),
                    static_cast<std::byte*>(dlsym(library, "kvassay_emulator_shared_end"))};
}

}  // namespace kvassay::emulator

// Each program's or plug-in's table of control flow is announced here. It is read where it lies.
extern "C" void __sanitizer_cov_cfs_init(const void* /*begin*/, const void* /*end*/) {}
