// The threads of GCC's OpenMP, which PyTorch uses too. It is loaded at run time, and where there is
// none the caller's thread does the work.
#pragma once

#include <cstdint>
#include <functional>

namespace kvassay {

int host_thread_count();

// Gives each thread one run [begin, end) of the items. `work` must not throw.
void share_among_threads(int64_t items, const std::function<void(int64_t, int64_t)>& work);

}  // namespace kvassay
