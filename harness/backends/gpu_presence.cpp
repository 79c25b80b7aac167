#include "harness/backends/gpu_presence.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cctype>
#include <cerrno>
#include <fstream>
#include <string_view>

namespace kvassay::harness {
namespace {

namespace fs = std::filesystem;

bool starts_with_digit(std::string_view text) {
  return !text.empty() && std::isdigit(static_cast<unsigned char>(text.front())) != 0;
}

// CUDA reads the list up to the first entry that is neither an index nor a UUID.
bool hides_every_gpu(std::string_view list) {
  return !starts_with_digit(list) && !list.starts_with("GPU-") && !list.starts_with("MIG-");
}

bool is_our_device_file(const fs::path& file) {
  constexpr std::string_view kStem = "nvidia";
  const std::string name = file.filename();
  if (!name.starts_with(kStem) || !starts_with_digit(name.substr(kStem.size()))) return false;
  // EPERM comes from a control group, as when Slurm has given the GPU to another job.
  return access(file.c_str(), R_OK | W_OK) == 0 || errno != EPERM;
}

bool is_nvidia_card(const fs::path& pci_device) {
  std::string vendor;
  std::string kind;
  std::ifstream(pci_device / "vendor") >> vendor;
  std::ifstream(pci_device / "class") >> kind;
  return vendor == "0x10de" && kind.starts_with("0x03");  // NVIDIA, and a display or 3D controller.
}

}  // namespace

std::optional<std::string> find_sign_of_gpu(const char* visible_devices, bool has_driver,
                                            const fs::path& root) {
  if (visible_devices != nullptr && hides_every_gpu(visible_devices)) return std::nullopt;
  std::error_code absent;
  for (const fs::path& file : fs::directory_iterator(root / "dev", absent)) {
    if (is_our_device_file(file)) return fmt::format("there is a GPU at {}", file.string());
  }
  // A container sees its host's cards even if it was given none. It then has no driver, or sees
  // that the kernel module is loaded.
  if (!has_driver || fs::exists(root / "proc/driver/nvidia", absent)) return std::nullopt;
  for (const fs::path& device : fs::directory_iterator(root / "sys/bus/pci/devices", absent)) {
    if (!is_nvidia_card(device)) continue;
    return fmt::format("there is a GPU at PCI address {}, and NVIDIA's kernel module is not loaded",
                       device.filename().string());
  }
  return std::nullopt;
}

}  // namespace kvassay::harness
