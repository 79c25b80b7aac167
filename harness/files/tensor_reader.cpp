#include "harness/files/tensor_reader.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>

#include "core/arithmetic.h"
#include "reference/hash.h"
#include "support/file_error.h"

namespace kvassay::harness {
namespace {

constexpr std::array<std::string_view, 5> kValueKeys{"data", "fill", "hex", "random",
                                                     "safetensors"};

// A negative extent is an error under "shape". It is allowed under "raw_shape", which exists to
// test that an op refuses it.
Integers read_shape(const JsonNode& tensor) {
  const std::optional<JsonNode> raw = tensor.find("raw_shape");
  if (raw && tensor.find("shape")) raw->fail("cannot stand beside shape");
  const JsonNode node = raw ? *raw : tensor.at("shape");
  Integers shape = node.integers();
  if (shape.size() > kMaxRank) {
    node.fail(fmt::format("has {} dimensions; the limit is {}", shape.size(), kMaxRank));
  }
  if (!raw && !shape.empty() && std::ranges::min(shape) < 0) {
    node.fail(fmt::format("an extent must not be negative, got {}", std::ranges::min(shape)));
  }
  return shape;
}

Integers read_rows(const JsonNode& node, const Integers& shape) {
  if (shape.empty()) node.fail("a tensor of shape [] has no rows");
  Integers rows = node.integers();
  if (!rows.empty() && (rows.front() < 0 || rows.back() >= shape[0] ||
                        std::ranges::adjacent_find(rows, std::greater_equal()) != rows.end())) {
    node.fail(fmt::format("must be ascending indices below {}", shape[0]));
  }
  return rows;
}

void read_placement(const JsonNode& node, TensorData& tensor) {
  if (const auto strides = node.find("strides")) {
    tensor.strides = strides->integers();
    if (tensor.strides->size() != tensor.shape.size()) {
      strides->fail(fmt::format("has {} values, but the shape has {} dimensions",
                                tensor.strides->size(), tensor.shape.size()));
    }
  }
  if (const auto offset = node.find("offset")) tensor.offset = offset->integer(0, kInt64Max);
  if (const auto bytes = node.find("byte_offset"))
    tensor.byte_offset = bytes->integer(0, kInt64Max);
  if (const auto storage = node.find("storage")) tensor.storage = storage->string();
  if (const auto device = node.find("device")) {
    constexpr std::array<std::string_view, 4> kDevices{"host", "cpu", "cuda", "cuda:0"};
    tensor.on_host = device->choice(kDevices) < 2;
  }
  if (tensor.span().begin < 0) {
    node.at("strides").fail("a negative stride reaches before the storage; raise offset");
  }
}

std::string misfit(DType dtype) { return fmt::format("does not fit {}", dtype_name(dtype)); }

void read_data(const JsonNode& node, TensorData& tensor) {
  int64_t index = 0;
  node.for_each_value(
      [&](Number value) { return store_number(tensor.dtype, tensor.at(index++), value); },
      misfit(tensor.dtype));
}

void read_fill(const JsonNode& node, TensorData& tensor) {
  std::array<std::byte, sizeof(int64_t)> element{};
  if (!store_number(tensor.dtype, element.data(), node.number())) {
    node.fail(node.excerpt() + " " + misfit(tensor.dtype));
  }
  tensor.fill(element.data());
}

void read_hex(const JsonNode& node, TensorData& tensor) {
  const std::string digits = node.string();
  for (size_t i = 0; i < tensor.bytes.size(); ++i) {
    uint8_t value = 0;
    const char* pair = &digits[2 * i];
    if (std::from_chars(pair, pair + 2, value, 16).ptr != pair + 2) {
      node.fail(fmt::format("byte {} is not two hex digits", i));
    }
    if (tensor.dtype == DType::kBool && value > 1) {
      node.fail(fmt::format("byte {} {}", i, misfit(tensor.dtype)));
    }
    tensor.bytes[i] = std::byte{value};
  }
}

void read_random(const JsonNode& node, TensorData& tensor) {
  node.allow_keys({"seed", "low", "high", "scale"});
  const Number two_to_63 = -static_cast<Number>(kInt64Min);
  const Number given_seed = node.at("seed").whole_number(-two_to_63, 2 * two_to_63 - 1);
  const auto seed = static_cast<uint64_t>(given_seed < 0 ? given_seed + 2 * two_to_63 : given_seed);
  const int64_t low = node.at("low").integer();
  const Number high = node.at("high").whole_number(-two_to_63, two_to_63);
  if (high <= low) node.at("high").fail(fmt::format("must be above low, which is {}", low));
  const auto widest = static_cast<uint64_t>(high - 1 - low);
  const std::optional<JsonNode> scale_node = node.find("scale");
  const auto scale = static_cast<double>(scale_node ? scale_node->number() : 1);
  if (!std::isfinite(scale)) node.at("scale").fail("must be finite");

  const auto store = [&](std::byte* to, int64_t whole) {
    const Number value =
        scale == 1 ? static_cast<Number>(whole) : static_cast<double>(whole) * scale;
    if (std::isinf(value) || !store_number(tensor.dtype, to, value)) {
      node.fail(fmt::format("the value {:.21g} {}", value, misfit(tensor.dtype)));
    }
  };
  std::array<std::byte, sizeof(int64_t)> trial{};
  store(trial.data(), low);
  store(trial.data(), static_cast<int64_t>(high - 1));

  const bool surely_fits = scale == 1 && !is_float(tensor.dtype);
  for (int64_t i = 0, count = tensor.count(); i < count; ++i) {
    const uint64_t bits = reference::mix(seed + static_cast<uint64_t>(i + 1) * 0x9E3779B97F4A7C15);
    const auto whole = static_cast<int64_t>(low + (widest + 1 == 0 ? bits : bits % (widest + 1)));
    surely_fits ? tensor.set(i, whole) : store(tensor.at(i), whole);
  }
}

void check_value_counts(const JsonNode& node, const TensorData& tensor) {
  if (const auto data = node.find("data")) {
    Integers held_shape = tensor.shape;
    if (tensor.rows) held_shape[0] = std::ssize(*tensor.rows);
    data->check_value_count(held_shape, tensor.count());
  }
  if (const auto hex = node.find("hex")) {
    const int64_t digits = std::ssize(hex->string());
    const int64_t needed = saturating_multiply(tensor.count(), 2 * element_bytes(tensor.dtype));
    if (digits != needed) {
      hex->fail(fmt::format("has {} digits, but the shape needs {}", digits, needed));
    }
  }
}

}  // namespace

void TensorReader::with_file(const JsonNode& node, const auto& use) {
  node.allow_keys({"file", "key", "crc32"});
  const std::string name = node.at("file").string();
  const std::string key = node.at("key").string();
  try {
    if (folder_.empty())
      throw support::FileError("cannot be found, as the case was not read from a folder");
    use(files_.try_emplace(name, folder_, name).first->second, key);
  } catch (const support::FileError& error) {
    node.fail(fmt::format("{:.300} {}", name, error.what()));
  }
}

TensorData TensorReader::read_header(const JsonNode& node, bool may_lack_values) {
  node.allow_keys({"dtype", "shape", "data", "fill", "hex", "random", "safetensors", "strides",
                   "offset", "device", "storage", "byte_offset", "rows", "raw_shape"});
  TensorData tensor{.dtype = node.at("dtype").dtype(), .shape = read_shape(node)};
  if (const auto rows = node.find("rows")) tensor.rows = read_rows(*rows, tensor.shape);
  read_placement(node, tensor);

  std::vector<std::string_view> given;
  for (const std::string_view key : kValueKeys) {
    if (node.find(key)) given.push_back(key);
  }
  if (given.size() > 1) node.fail(fmt::format("has {}; give only one", fmt::join(given, " and ")));
  if (given.empty() && !may_lack_values && tensor.count() != 0) {
    node.fail(fmt::format("has no values; give one of {}", fmt::join(kValueKeys, ", ")));
  }
  tensor.has_values = !given.empty() || !may_lack_values;
  check_value_counts(node, tensor);
  if (const auto stored = node.find("safetensors")) {
    with_file(*stored, [&](const SafetensorsFile& file, const std::string& key) {
      file.require(key, tensor);
    });
  }
  return tensor;
}

void TensorReader::read_values(const JsonNode& node, TensorData& tensor) {
  if (!tensor.has_values) return;
  tensor.bytes.resize(tensor.count() * element_bytes(tensor.dtype));
  if (const auto data = node.find("data")) read_data(*data, tensor);
  if (const auto fill = node.find("fill")) read_fill(*fill, tensor);
  if (const auto hex = node.find("hex")) read_hex(*hex, tensor);
  if (const auto random = node.find("random")) read_random(*random, tensor);
  if (const auto stored = node.find("safetensors")) {
    const std::optional<JsonNode> checksum = stored->find("crc32");
    const int64_t wanted = checksum ? checksum->integer(0, UINT32_MAX) : 0;
    with_file(*stored, [&](SafetensorsFile& file, const std::string& key) {
      file.read_values(key, tensor);
      if (!checksum || checksum_of(tensor) == wanted) return;
      throw support::FileError(fmt::format(
          "belongs to another case or is damaged: its {:.100} does not have this crc32", key));
    });
  }
}

}  // namespace kvassay::harness
