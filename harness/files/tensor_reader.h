// Tensors are read in two steps, so that a file's sizes are all known before any is allocated.
#pragma once

#include <filesystem>
#include <utility>

#include "harness/cases/tensor_data.h"
#include "harness/files/safetensors.h"
#include "harness/json/json_node.h"

namespace kvassay::harness {

class TensorReader {
 public:
  // `folder` holds the case's safetensors files. It is empty if the case is not in a file.
  explicit TensorReader(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // Reads everything but the values.
  TensorData read_header(const JsonNode& node, bool may_lack_values);
  void read_values(const JsonNode& node, TensorData& tensor);

 private:
  // Calls `use` with the file and the key that a tensor's "safetensors" object names.
  void with_file(const JsonNode& node, const auto& use);

  std::filesystem::path folder_;
  ByName<SafetensorsFile> files_;
};

}  // namespace kvassay::harness
