#include "harness/files/stored_case.h"

#include <fmt/format.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <memory>
#include <optional>
#include <system_error>

#include "core/message.h"
#include "harness/files/safetensors.h"
#include "support/file_error.h"
#include "support/text_file.h"

namespace kvassay::harness {
namespace {

namespace fs = std::filesystem;

// Resolves links, so that a linked case finds the tensor file beside the real one.
fs::path real_path(const fs::path& path) {
  std::error_code error;
  fs::path real = fs::weakly_canonical(fs::absolute(path, error), error);
  return error ? path : real;
}

bool is_there(const fs::path& path) {
  std::error_code left_to_the_write;
  return fs::exists(fs::symlink_status(path, left_to_the_write));
}

bool was_written_by_kvassay(const fs::path& tensor_file) {
  try {
    return SafetensorsFile(tensor_file.parent_path(), tensor_file.filename())
        .was_written_by_kvassay();
  } catch (const support::FileError&) {
    return false;
  }
}

bool mentions(const fs::path& json, const fs::path& tensor_file) {
  try {
    const std::string name = fmt::format(R"("{}")", tensor_file.filename().native());
    return support::to_utf8(support::read_file(json)).find(name) != std::string::npos;
  } catch (const support::FileError&) {
    return false;
  }
}

// Says why the tensor file of the case at `path` must not be replaced or removed. Returns nothing
// if it may be.
std::optional<std::string> reason_to_keep(const fs::path& tensor_file, const fs::path& path) {
  if (!is_there(tensor_file)) return std::nullopt;
  if (!was_written_by_kvassay(tensor_file))
    return "a file of that name exists, and it does not hold the tensors of a case";
  // A case that was renamed or copied still names the tensor file that it was saved with.
  std::error_code ignored;
  for (const fs::path& other : fs::directory_iterator(tensor_file.parent_path(), ignored)) {
    if (other.extension() == ".json" && fs::is_regular_file(other, ignored) &&
        !fs::equivalent(other, path, ignored) && mentions(other, tensor_file)) {
      return fmt::format("{} keeps its tensors there", other.filename().native());
    }
  }
  return std::nullopt;
}

void remove_tensors_of(const fs::path& path) {
  const fs::path tensor_file = tensor_file_of(path);
  std::error_code ignored;
  if (!reason_to_keep(tensor_file, path)) fs::remove(tensor_file, ignored);
}

void write_json(const fs::path& path, std::string_view json, Durability durability) {
  durability == Durability::kNone ? support::write_file(path, json)
                                  : support::write_file_durably(path, json);
}

// A safetensors file under a temporary name, which is removed unless it is published.
class Draft {
 public:
  explicit Draft(fs::path target)
      : target_(std::move(target)),
        path_(fmt::format("{}.{}.tmp", target_.native(), syscall(SYS_gettid))) {}
  ~Draft() { std::remove(path_.c_str()); }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  void write(const ByName<const TensorData*>& tensors, Durability durability) const {
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path_.c_str(), "wbe"),
                                                               std::fclose);
    require(file && write_safetensors(file.get(), tensors) && std::fflush(file.get()) == 0);
    require(durability == Durability::kNone || fsync(fileno(file.get())) == 0 || errno == EINVAL);
  }
  void publish() const { require(std::rename(path_.c_str(), target_.c_str()) == 0); }

 private:
  void require(bool has_succeeded) const {
    if (has_succeeded) return;
    throw support::FileError(fmt::format("cannot write {}: {}", target_.native(),
                                         std::generic_category().message(errno)));
  }

  fs::path target_;
  std::string path_;
};

}  // namespace

CaseText read_case_text(const fs::path& path) {
  std::error_code left_to_the_reader;
  const bool is_pipe_or_device = fs::is_other(path, left_to_the_reader);
  return {support::read_file(path), is_pipe_or_device ? fs::path() : real_path(path).parent_path()};
}

Case read_case_file(const fs::path& path, int64_t max_memory) {
  const CaseText text = read_case_text(path);
  return read_case_in(text.folder, text.json, max_memory);
}

fs::path tensor_file_of(const fs::path& case_path) {
  const fs::path real = real_path(case_path);
  const fs::path stem = real.extension() == ".json" ? real.stem() : real.filename();
  // The name goes into the case's JSON, so it keeps to characters that need no escape there.
  std::string name = support::printable(stem.native());
  for (const std::string_view unsafe : {"\\", "\"", "\n"}) name = replace_all(name, unsafe, "%");
  return real.parent_path() / (name + ".safetensors");
}

void write_lone_json(const fs::path& path, std::string_view json, Durability durability) {
  const bool replaces_a_case = is_there(path);
  write_json(path, json, durability);
  if (replaces_a_case) remove_tensors_of(path);
}

void remove_case_file(const fs::path& path) {
  std::error_code ignored;
  const bool is_link = fs::is_symlink(path, ignored);
  if (fs::remove(path, ignored) && !is_link) remove_tensors_of(path);
}

void write_case_file(const fs::path& path, const Case& source, Durability durability) {
  std::error_code left_to_the_write;
  if (fs::is_other(path, left_to_the_write))
    return write_json(path, write_case(source), durability);
  if (fs::is_directory(path, left_to_the_write))
    throw support::FileError(fmt::format("cannot write {}: it is a folder", path.native()));

  const fs::path tensor_file = tensor_file_of(path);
  ByName<const TensorData*> large;
  const std::string json =
      write_case(source, [&](const std::string& key, const TensorData& tensor) {
        large[key] = &tensor;
        return fmt::format(R"({{"file": "{}", "key": "{}", "crc32": {}}})",
                           tensor_file.filename().native(), key, checksum_of(tensor));
      });
  if (std::ssize(json) > support::kMaxFileBytes) {
    throw support::FileError(fmt::format("cannot write {}: its JSON would pass the limit of {} MiB",
                                         path.native(), support::kMaxFileBytes >> 20));
  }
  if (large.empty()) return write_lone_json(path, json, durability);

  if (const std::optional<std::string> reason = reason_to_keep(tensor_file, path)) {
    throw support::FileError(fmt::format("cannot write {}: {}; save the case under another name",
                                         tensor_file.native(), *reason));
  }
  const Draft draft(tensor_file);
  draft.write(large, durability);
  write_json(path, json, durability);
  draft.publish();
}

}  // namespace kvassay::harness
