#include "support/text_file.h"

#include <fmt/format.h>
#include <rapidjson/encodedstream.h>
#include <rapidjson/stringbuffer.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "support/file_error.h"

namespace kvassay::support {
namespace {

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

FileError system_failure(const std::string& action) {
  return FileError("cannot " + action + ": " + std::generic_category().message(errno));
}

// The length of the first character, or 0 if that is a control character or is not UTF-8.
size_t printable_bytes(std::string_view text) {
  rapidjson::MemoryStream stream(text.data(), text.size());
  unsigned code = 0;
  if (!rapidjson::UTF8<>::Decode(stream, &code)) return 0;
  const bool is_control = (code < 0x20 && code != '\n') || (code >= 0x7F && code < 0xA0);
  return is_control ? 0 : stream.Tell();
}

void replace_file(const std::filesystem::path& path, std::string_view text, bool syncs) {
  const auto write_to = [&](const std::string& name) {
    const File file(std::fopen(name.c_str(), "wbe"), std::fclose);
    return file && std::fwrite(text.data(), 1, text.size(), file.get()) == text.size() &&
           std::fflush(file.get()) == 0 &&
           (!syncs || fsync(fileno(file.get())) == 0 || errno == EINVAL);
  };
  // A pipe, a device or a dangling link is written directly, since it must not be replaced.
  std::error_code absent;
  const std::filesystem::path real = std::filesystem::canonical(path, absent);
  if (std::filesystem::is_other(path, absent) ||
      (real.empty() && std::filesystem::is_symlink(path, absent))) {
    if (!write_to(path)) throw system_failure("write " + path.string());
    return;
  }
  const std::string target = real.empty() ? path : real;
  const std::string draft = fmt::format("{}.{}.tmp", target, getpid());
  if (write_to(draft) && std::rename(draft.c_str(), target.c_str()) == 0) return;
  const FileError error = system_failure("write " + path.string());
  std::remove(draft.c_str());
  throw FileError(error);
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
  replace_file(path, text, /*syncs=*/false);
}

void write_file_durably(const std::filesystem::path& path, std::string_view text) {
  replace_file(path, text, /*syncs=*/true);
}

std::string to_utf8(std::string_view bytes) {
  using Transcoder = rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>;
  rapidjson::MemoryStream memory(bytes.data(), bytes.size());
  rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> stream(memory);
  rapidjson::StringBuffer text;
  while (stream.Peek() != 0 || memory.Tell() < bytes.size()) {
    if (!Transcoder::Transcode(stream, text))
      throw FileError(fmt::format("is not valid Unicode text near byte {}", memory.Tell()));
  }
  return {text.GetString(), text.GetSize()};
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = printable_bytes(text);
    result += length > 0 ? std::string(text.substr(0, length))
                         : fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

}  // namespace kvassay::support
