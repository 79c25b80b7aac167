// The safetensors file format: the length of a header as 8 little-endian bytes, then that header,
// which is JSON that names each tensor, and then the tensors' bytes.
#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>

#include "harness/cases/case.h"
#include "harness/json/json_node.h"

namespace kvassay::harness {

// The CRC-32 of the tensor's values, as zlib computes it.
uint32_t checksum_of(const TensorData& tensor);

// Stores only the listed rows of a sparse tensor. Returns false, with errno set, if a write fails.
bool write_safetensors(std::FILE* file, const ByName<const TensorData*>& tensors);

// Every function throws FileError, whose message continues a sentence that starts with the file's
// name.
class SafetensorsFile {
 public:
  // Reads only the header. Refuses a `name` that leads out of `folder`, even through a link.
  SafetensorsFile(const std::filesystem::path& folder, const std::string& name);

  bool was_written_by_kvassay() const;
  // Requires the file to hold, under `key`, all the values of a tensor of this dtype and shape.
  void require(const std::string& key, const TensorData& tensor) const { locate(key, tensor); }
  void read_values(const std::string& key, TensorData& tensor);

 private:
  int64_t locate(const std::string& key, const TensorData& tensor) const;
  void read(int64_t offset, void* to, int64_t bytes);
  void require_size(int64_t bytes) const;

  std::ifstream file_;
  int64_t size_ = 0;
  int64_t data_begin_ = 0;
  std::optional<JsonNode> header_;
};

}  // namespace kvassay::harness
