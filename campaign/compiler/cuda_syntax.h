// Rewrites CUDA source so that a plain C++ compiler can build it for the emulator.
#pragma once

#include <string>
#include <string_view>

namespace kvassay::campaign {

// Rewrites the two things in preprocessed CUDA that no macro can make C++ of: launches with
// chevrons, and `extern __shared__` arrays. Every line keeps its number.
std::string without_cuda_syntax(std::string_view source);

}  // namespace kvassay::campaign
