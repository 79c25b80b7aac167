#include "harness/files/safetensors.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <boost/crc.hpp>
#include <cerrno>
#include <system_error>
#include <vector>

#include "core/arithmetic.h"
#include "harness/files/case_file.h"
#include "support/file_error.h"

namespace kvassay::harness {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kLengthBytes = sizeof(uint64_t);
constexpr uint64_t kMaxHeaderBytes = 16 << 20;
constexpr std::string_view kMetadata = "__metadata__";
constexpr std::string_view kOurMark = "kvassay";  // A key of the metadata.

std::string_view format_name(DType dtype) {
  constexpr std::array<std::string_view, kDTypes.size()> kNames{
      "BOOL", "U8",  "I8",      "I16",     "I32", "I64", "F16", "BF16",
      "F32",  "F64", "F8_E4M3", "F8_E5M2", "U16", "U32", "U64"};
  return kNames.at(static_cast<size_t>(dtype));
}

Integers stored_shape(const TensorData& tensor) {
  Integers shape = tensor.shape;
  if (tensor.rows) shape[0] = std::ssize(*tensor.rows);
  return shape;
}

// Turns a complaint about one key of the header into one about the file.
auto from_header(const auto& read) {
  try {
    return read();
  } catch (const support::FileError& error) {
    throw support::FileError(fmt::format("has a damaged header: {}", error.what()));
  }
}

fs::path resolve(const fs::path& folder, const std::string& name) {
  if (name.find('/') != std::string::npos || name.find('\0') != std::string::npos)
    throw support::FileError("must be the bare name of a file in the case's own folder");
  std::error_code error;
  const fs::path path = fs::canonical(folder / name, error);
  if (error == std::errc::no_such_file_or_directory)
    throw support::FileError("is missing; it must lie in the same folder as the case");
  if (error) throw support::FileError("cannot be opened: " + error.message());
  if (!fs::is_regular_file(path, error)) throw support::FileError("is not a regular file");
  if (!fs::equivalent(path.parent_path(), folder, error))
    throw support::FileError("is a link that leads out of the case's folder");
  return path;
}

}  // namespace

uint32_t checksum_of(const TensorData& tensor) {
  boost::crc_32_type crc;
  crc.process_bytes(tensor.bytes.data(), tensor.bytes.size());
  return crc.checksum();
}

bool write_safetensors(std::FILE* file, const ByName<const TensorData*>& tensors) {
  // The format allows no gaps. With the widest dtypes first, every tensor is aligned without any.
  std::vector<std::pair<std::string, const TensorData*>> ordered(tensors.begin(), tensors.end());
  std::ranges::sort(ordered, {}, [](const auto& entry) {
    return std::pair(-element_bytes(entry.second->dtype), std::string_view(entry.first));
  });

  std::string header = fmt::format(R"({{"{}":{{"{}":"{}"}})", kMetadata, kOurMark, kCaseFormat);
  size_t offset = 0;
  for (const auto& [key, tensor] : ordered) {
    header += fmt::format(R"(,"{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})", key,
                          format_name(tensor->dtype), fmt::join(stored_shape(*tensor), ","), offset,
                          offset + tensor->bytes.size());
    offset += tensor->bytes.size();
  }
  header += '}';
  while (header.size() % kLengthBytes != 0) header += ' ';

  const auto write = [&](const void* data, size_t bytes) {
    return std::fwrite(data, 1, bytes, file) == bytes;
  };
  const uint64_t length = header.size();
  return write(&length, kLengthBytes) && write(header.data(), header.size()) &&
         std::ranges::all_of(ordered, [&](const auto& entry) {
           return write(entry.second->bytes.data(), entry.second->bytes.size());
         });
}

SafetensorsFile::SafetensorsFile(const fs::path& folder, const std::string& name)
    : file_(resolve(folder, name), std::ios::binary | std::ios::ate) {
  if (!file_)
    throw support::FileError("cannot be opened: " + std::generic_category().message(errno));
  size_ = file_.tellg();
  uint64_t length = 0;
  read(0, &length, kLengthBytes);
  if (length > kMaxHeaderBytes) throw support::FileError("is not a safetensors file");
  std::string text(length, '\0');
  read(kLengthBytes, text.data(), std::ssize(text));
  data_begin_ = kLengthBytes + std::ssize(text);
  header_ = from_header([&] { return JsonNode::parse(text); });
}

bool SafetensorsFile::was_written_by_kvassay() const {
  const std::optional<JsonNode> metadata = header_->find(kMetadata);
  return metadata && metadata->find(kOurMark);
}

int64_t SafetensorsFile::locate(const std::string& key, const TensorData& tensor) const {
  const std::optional<JsonNode> entry = from_header([&] { return header_->find(key); });
  if (!entry)
    throw support::FileError(
        fmt::format("belongs to another case: it has no tensor called {:.100}", key));
  const std::string dtype = from_header([&] { return entry->at("dtype").string(); });
  const Integers shape = from_header([&] { return entry->at("shape").integers(); });
  if (dtype != format_name(tensor.dtype) || shape != stored_shape(tensor)) {
    throw support::FileError(
        fmt::format("belongs to another case: its {:.100} is {:.20} [{:.200}], and not {} [{}]",
                    key, dtype, fmt::to_string(fmt::join(shape, ", ")), format_name(tensor.dtype),
                    fmt::join(stored_shape(tensor), ", ")));
  }
  const int64_t bytes = saturating_multiply(tensor.count(), element_bytes(tensor.dtype));
  const Integers range = from_header([&] {
    const JsonNode node = entry->at("data_offsets");
    Integers ends = node.integers();
    if (ends.size() != 2 || ends[0] < 0 || saturating_add(ends[0], bytes) != ends[1])
      node.fail(fmt::format("must be two offsets that lie {} bytes apart", bytes));
    return ends;
  });
  require_size(saturating_add(data_begin_, range[1]));
  return data_begin_ + range[0];
}

void SafetensorsFile::read_values(const std::string& key, TensorData& tensor) {
  read(locate(key, tensor), tensor.bytes.data(), std::ssize(tensor.bytes));
  const auto is_no_bool = [](std::byte value) { return value > std::byte{1}; };
  if (tensor.dtype == DType::kBool && std::ranges::any_of(tensor.bytes, is_no_bool))
    throw support::FileError(fmt::format("has a bool in {:.100} that is neither 0 nor 1", key));
}

void SafetensorsFile::read(int64_t offset, void* to, int64_t bytes) {
  require_size(offset + bytes);
  if (!file_.seekg(offset).read(static_cast<char*>(to), bytes))
    throw support::FileError("could not be read to its end");
}

void SafetensorsFile::require_size(int64_t bytes) const {
  if (bytes <= size_) return;
  throw support::FileError(
      fmt::format("is cut short: it has {} bytes, but needs at least {}", size_, bytes));
}

}  // namespace kvassay::harness
