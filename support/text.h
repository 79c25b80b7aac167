// Formats numbers and words for messages, file names and shell commands, and prints them.
#pragma once

#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

namespace kvassay::support {

std::string with_commas(int64_t number);
std::string counted(int64_t number, std::string_view noun);  // "1 case", "1,200 cases"
std::string indented(std::string_view text, int spaces);     // Indents and ends each line.
// A trailing separator does not give an empty last part.
std::vector<std::string_view> split(std::string_view text, char separator);
std::string in_mebibytes(int64_t bytes);  // "2,048 MiB"
// Quotes one word of a command for any POSIX shell. The result is printable UTF-8, even if `word`
// is not.
std::string shell_quoted(std::string_view word);
std::string slug(std::string_view title);  // Turns a title into a file name.

// Prints and flushes. Control characters are escaped, since file names and notes end up in the
// text.
void print(std::string_view text, std::FILE* stream = stdout);

}  // namespace kvassay::support
