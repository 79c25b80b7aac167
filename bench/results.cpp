#include "bench/results.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "core/arithmetic.h"
#include "harness/json/json_node.h"
#include "support/file_error.h"

namespace kvassay::bench {
namespace {

using harness::JsonNode;
using Json = nlohmann::ordered_json;

constexpr std::string_view kFormat = "kvassay-bench/1";

double read_positive(const JsonNode& node) {
  const auto value = static_cast<double>(node.number());
  constexpr double kMost = 1e15;
  const bool is_sound = value >= 1 / kMost && value <= kMost;
  if (!is_sound) node.fail("must be a number from 1e-15 to 1e15, got " + node.excerpt());
  return value;
}

std::string read_optional_text(const JsonNode& node, std::string_view key) {
  const auto text = node.find(key);
  return text ? text->string() : "";
}

Timing read_timing(const JsonNode& node) {
  Timing timing{.subject = node.at("subject").string(),
                .clock = node.at("clock").string(),
                .variant = read_optional_text(node, "variant")};
  for (const JsonNode& sample : node.at("samples_us").items())
    timing.samples.push_back(read_positive(sample));
  if (timing.samples.empty()) node.at("samples_us").fail("must not be empty");
  if (const auto control = node.find("control_us")) timing.control = read_positive(*control);
  if (const auto error = node.find("error")) timing.error = read_positive(*error);
  return timing;
}

Row read_row(const JsonNode& node) {
  const auto count = [&](std::string_view key) { return node.at(key).integer(0, kInt64Max); };
  Row row{node.at("name").string(),
          read_positive(node.at("target")),
          {count("device_bytes"), count("host_bytes"), count("serial_mixes")}};
  if (node.find("flops")) row.work.flops = count("flops");
  row.peer = read_optional_text(node, "peer");
  for (const JsonNode& item : node.at("timings").items()) {
    Timing timing = read_timing(item);
    if (row.find(timing.subject, timing.clock) != nullptr) item.fail("this timing stands twice");
    row.timings.push_back(std::move(timing));
  }
  for (const JsonNode& item : node.at("not_timed").items()) {
    row.omissions.push_back(
        {item.at("subject").string(), item.at("why").string(), item.at("failed").flag()});
  }
  return row;
}

Json row_json(const Row& row) {
  Json json{{"name", row.workload},
            {"target", row.target},
            {"device_bytes", row.work.device_bytes},
            {"host_bytes", row.work.host_bytes},
            {"serial_mixes", row.work.serial_mixes},
            {"timings", Json::array()},
            {"not_timed", Json::array()}};
  if (row.work.flops > 0) json["flops"] = row.work.flops;
  if (!row.peer.empty()) json["peer"] = row.peer;
  for (const Timing& timing : row.timings) {
    Json item{{"subject", timing.subject}, {"clock", timing.clock}, {"samples_us", timing.samples}};
    if (timing.control > 0) item["control_us"] = timing.control;
    if (!timing.variant.empty()) item["variant"] = timing.variant;
    if (timing.error > 1e-15) item["error"] = timing.error;
    json["timings"].push_back(item);
  }
  for (const auto& [subject, why, has_failed] : row.omissions)
    json["not_timed"].push_back({{"subject", subject}, {"why", why}, {"failed", has_failed}});
  return json;
}

std::string one_line(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

double quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  const double place = share * static_cast<double>(values.size() - 1);
  const double below = std::floor(place);
  return std::lerp(values.at(static_cast<size_t>(below)),
                   values.at(static_cast<size_t>(std::ceil(place))), place - below);
}

double Timing::median() const { return quantile(samples, 0.5); }

double Timing::spread() const {
  return (quantile(samples, 0.9) - quantile(samples, 0.1)) / 2 / median();
}

const Timing* Row::find(std::string_view subject, std::string_view clock) const {
  const auto found = std::ranges::find_if(timings, [&](const Timing& timing) {
    return timing.subject == subject && timing.clock == clock;
  });
  return found != timings.end() ? &*found : nullptr;
}

double Ceilings::floor_of(const harness::Work& work) const {
  double speed = device_bytes_a_microsecond;
  // The sizes double, and work that lies between two of them may be as fast as the smaller.
  for (const auto& [bytes, cached_speed] : cached_bytes_a_microsecond) {
    if (bytes > work.device_bytes / 2) speed = std::max(speed, cached_speed);
  }
  return std::max({launch, static_cast<double>(work.serial_mixes) * mix,
                   static_cast<double>(work.device_bytes) / speed,
                   static_cast<double>(work.host_bytes) / host_bytes_a_microsecond});
}

std::string write_results(const Results& results) {
  Json head{
      {"format", kFormat},          {"gpu", results.gpu},       {"cpu", results.cpu},
      {"threads", results.threads}, {"caller", results.caller}, {"peer", results.peer},
      {"command", results.command}, {"date", results.date},     {"versions", results.versions}};
  if (!results.plugin.empty()) head["plugin"] = results.plugin;
  if (const auto& ceilings = results.ceilings) {
    head["ceilings"] = {{"launch_us", ceilings->launch},
                        {"mix_us", ceilings->mix},
                        {"device_bytes_per_us", ceilings->device_bytes_a_microsecond},
                        {"host_bytes_per_us", ceilings->host_bytes_a_microsecond}};
    for (const auto& [bytes, speed] : ceilings->cached_bytes_a_microsecond)
      head["ceilings"]["cached"].push_back({{"bytes", bytes}, {"bytes_per_us", speed}});
  }
  std::string text = "{\n";
  for (const auto& [key, value] : head.items())
    text += fmt::format(" \"{}\": {},\n", key, one_line(value));
  std::vector<std::string> rows(results.rows.size());
  std::ranges::transform(results.rows, rows.begin(),
                         [](const Row& row) { return "\n  " + one_line(row_json(row)); });
  return fmt::format("{} \"workloads\": [{}\n ]\n}}\n", text, fmt::join(rows, ","));
}

bool is_results_file(std::string_view bytes) {
  try {
    return JsonNode::parse(bytes).at("format").string().starts_with("kvassay-bench/");
  } catch (const support::FileError&) {
    return false;
  }
}

Results read_results(std::string_view bytes) {
  const JsonNode root = JsonNode::parse(bytes);
  if (const JsonNode format = root.at("format"); format.string() != kFormat) {
    format.fail(fmt::format("must be \"{}\", as `kvassay bench` of this version writes, got {}",
                            kFormat, format.excerpt()));
  }
  const auto text = [&](std::string_view key) { return read_optional_text(root, key); };
  Results results{.gpu = text("gpu"),
                  .cpu = text("cpu"),
                  .caller = text("caller"),
                  .peer = text("peer"),
                  .command = text("command"),
                  .date = text("date"),
                  .plugin = text("plugin")};
  if (const auto threads = root.find("threads")) results.threads = threads->integer(0, kInt32Max);
  for (const auto& [name, version] : root.at("versions").members())
    results.versions[name] = version.string();
  if (const auto node = root.find("ceilings")) {
    const auto limit = [&](std::string_view key) { return read_positive(node->at(key)); };
    results.ceilings = {limit("launch_us"), limit("mix_us"), limit("device_bytes_per_us"),
                        limit("host_bytes_per_us")};
    if (const auto cached = node->find("cached")) {
      for (const JsonNode& copy : cached->items()) {
        results.ceilings->cached_bytes_a_microsecond[copy.at("bytes").integer(1, kInt64Max)] =
            read_positive(copy.at("bytes_per_us"));
      }
    }
  }
  std::set<std::string> names;
  for (const JsonNode& node : root.at("workloads").items()) {
    results.rows.push_back(read_row(node));
    if (!names.insert(results.rows.back().workload).second) node.at("name").fail("stands twice");
  }
  return results;
}

}  // namespace kvassay::bench
