#include "emulator/ptx/host/stand_in.h"

#include <dlfcn.h>
#include <link.h>

#include <bit>
#include <string_view>

namespace kvassay::emulator::ptx {

std::vector<std::string> functions_without_stand_in(void* library) {
  link_map* loaded = nullptr;
  dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&loaded));
  const char* names = nullptr;
  size_t bytes = 0;
  for (const ElfW(Dyn)* entry = loaded->l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_STRTAB) names = std::bit_cast<const char*>(entry->d_un.d_ptr);
    if (entry->d_tag == DT_STRSZ) bytes = entry->d_un.d_val;
  }
  std::vector<std::string> missing;
  for (size_t offset = 0; offset < bytes;) {
    const std::string name(names + offset);
    offset += name.size() + 1;
    Dl_info owner{};
    if (dlsym(RTLD_DEFAULT, name.c_str()) != nullptr ||
        dladdr(dlsym(library, name.c_str()), &owner) == 0)
      continue;
    const std::string_view path = owner.dli_fname;
    if (path.substr(path.rfind('/') + 1).starts_with("libcu") &&
        name.find("cu") != std::string::npos && !name.starts_with("libcu"))
      missing.push_back(name);
  }
  return missing;
}

}  // namespace kvassay::emulator::ptx
