// NVIDIA's driver says "no device" both on a machine that has no GPU and on one whose GPU has
// stopped answering. This tells the two apart.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace kvassay::harness {

// What shows that this process should have a GPU, if anything does. `visible_devices` is the value
// of CUDA_VISIBLE_DEVICES, or null, and `has_driver` tells whether libcuda is installed.
// /dev, /proc and /sys are looked for under `root`.
std::optional<std::string> find_sign_of_gpu(const char* visible_devices, bool has_driver,
                                            const std::filesystem::path& root = "/");

}  // namespace kvassay::harness
