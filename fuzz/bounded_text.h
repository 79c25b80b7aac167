// Text from a worker ends up in reports and in the history, and a kernel decides how long it is.
#pragma once

#include <string>
#include <string_view>

#include "harness/judging/verdict.h"

namespace kvassay::fuzz {

// The first 400 bytes, for text that names a fault or the reason for a skip.
std::string bounded_title(std::string_view text);
// The first and the last 4 KiB. An exception's message comes first, and its stack last.
std::string bounded_text(std::string_view text);
harness::Fault bounded(harness::Fault fault);

}  // namespace kvassay::fuzz
