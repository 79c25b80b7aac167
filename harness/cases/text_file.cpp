#include "harness/cases/text_file.h"

#include <fmt/format.h>
#include <iconv.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "harness/cases/file_error.h"

namespace kvassay::harness {
namespace {

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

FileError system_failure(const std::string& action) {
  return FileError("cannot " + action + ": " + std::generic_category().message(errno));
}

std::string convert(std::string_view bytes, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) throw system_failure("convert from UTF-16");
  std::string text(bytes.size() / 2 * 3, '\0');
  char* in = const_cast<char*>(bytes.data());
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (in_left != 0) {
    throw FileError(fmt::format("looks like {}, but is not valid at byte {}", encoding,
                                bytes.size() - in_left));
  }
  text.resize(text.size() - out_left);
  return text;
}

}  // namespace

std::string read_file(const std::filesystem::path& path) {
  const FileError too_large(fmt::format("larger than the limit of {} MiB", kMaxFileBytes >> 20));
  std::error_code not_regular;
  if (std::filesystem::file_size(path, not_regular) > kMaxFileBytes && !not_regular) {
    throw FileError(too_large);
  }
  const File file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) throw system_failure("open");
  std::string text;
  std::array<char, 1 << 16> chunk{};
  while (const size_t got = std::fread(chunk.data(), 1, chunk.size(), file.get())) {
    if (text.size() + got > kMaxFileBytes) throw FileError(too_large);  // A pipe has no size.
    text.append(chunk.data(), got);
  }
  if (std::ferror(file.get()) != 0) throw system_failure("read");
  return text;
}

void write_file(const std::filesystem::path& path, std::string_view text) {
  const std::string draft = fmt::format("{}.{}.tmp", path.string(), getpid());
  const File file(std::fopen(draft.c_str(), "wbe"), std::fclose);
  if (file && std::fwrite(text.data(), 1, text.size(), file.get()) == text.size() &&
      std::fflush(file.get()) == 0 && std::rename(draft.c_str(), path.c_str()) == 0) {
    return;
  }
  const FileError error = system_failure("write " + path.string());
  std::remove(draft.c_str());
  throw FileError(error);
}

std::string to_utf8(std::string_view bytes) {
  // JSON starts with an ASCII character, so a zero byte beside it tells the byte order.
  std::string text;
  if (bytes.starts_with("\xFF\xFE") || (bytes.size() >= 2 && bytes[0] != 0 && bytes[1] == 0)) {
    text = convert(bytes, "UTF-16LE");
  } else if (bytes.starts_with("\xFE\xFF") ||
             (bytes.size() >= 2 && bytes[0] == 0 && bytes[1] != 0)) {
    text = convert(bytes, "UTF-16BE");
  } else {
    text = bytes;
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return text;
}

std::string printable(std::string_view text) {
  std::string result;
  for (const char character : text) {
    const auto code = static_cast<unsigned char>(character);
    if ((code < 0x20 && character != '\n') || code == 0x7f) {
      result += fmt::format("\\x{:02x}", code);
    } else {
      result += character;
    }
  }
  return result;
}

}  // namespace kvassay::harness
