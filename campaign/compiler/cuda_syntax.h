#pragma once

#include <string>
#include <string_view>

namespace kvassay::cli {

// Rewrites the two things in preprocessed CUDA that no macro can make C++ of: launches with
// chevrons, and `extern __shared__` arrays. Every line keeps its number.
std::string without_cuda_syntax(std::string_view source);

}  // namespace kvassay::cli
