// Makes text from elsewhere, such as a worker's log, short enough and safe enough to show.
#pragma once

#include <string>
#include <string_view>

namespace kvassay::support {

// Escapes control characters, the characters that XML forbids, and those that change the direction
// of text, which could make a command read differently from how it runs.
std::string visible(std::string_view text);

// Returns one escaped line of at most about `most_bytes`. It is never cut in the middle of a
// character.
std::string one_line(std::string_view text, size_t most_bytes = 300);

// The first lines of a long text, and its last few, where a log says how its program ended. The
// result has no line end after its last line.
std::string excerpt(std::string_view text, size_t most_lines, size_t most_line_bytes);

}  // namespace kvassay::support
