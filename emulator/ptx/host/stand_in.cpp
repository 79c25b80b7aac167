#include "emulator/ptx/host/stand_in.h"

#include <dlfcn.h>
#include <link.h>

#include <bit>
#include <memory>
#include <string_view>

namespace kvassay::emulator::ptx {
namespace {

bool is_nvidia_s(std::string_view file) {
  return file.starts_with("libcu") && !file.starts_with("libcurl");
}

}  // namespace

std::vector<std::string> functions_without_stand_in(const void* address) {
  Dl_info holder{};
  link_map* loaded = nullptr;
  if (dladdr1(address, &holder, reinterpret_cast<void**>(&loaded), RTLD_DL_LINKMAP) == 0) return {};
  const std::unique_ptr<void, int (*)(void*)> library(
      dlopen(*loaded->l_name != '\0' ? loaded->l_name : nullptr, RTLD_LAZY | RTLD_NOLOAD), dlclose);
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
    void* const global = dlsym(RTLD_DEFAULT, name.c_str());
    if (dladdr(global != nullptr ? global : dlsym(library.get(), name.c_str()), &owner) == 0)
      continue;
    const std::string_view path = owner.dli_fname;
    if (owner.dli_fbase != holder.dli_fbase && is_nvidia_s(path.substr(path.rfind('/') + 1)) &&
        name.find("cu") != std::string::npos)
      missing.push_back(name);
  }
  return missing;
}

}  // namespace kvassay::emulator::ptx
