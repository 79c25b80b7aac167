#include "campaign/findings/cause_json.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <stdexcept>

namespace kvassay::campaign {
namespace {

using harness::Need;
using Json = nlohmann::ordered_json;

constexpr std::array<std::string_view, 3> kInputs{"valid", "refused", "bad_data"};
constexpr std::array<std::string_view, 6> kKinds{"result",   "refusal", "stray access",
                                                 "ordering", "crash",   "hang"};

template <class Enum>
Enum read_name(const Json& json, const auto& names) {
  const auto name = json.get<std::string>();
  const auto found = std::ranges::find(names, name);
  if (found == names.end())
    throw std::invalid_argument("a stored cause has the unknown name " + name);
  return static_cast<Enum>(found - names.begin());
}

// Text that is cut short, or comes from a file's name, need not be UTF-8. It is compared byte by
// byte, so each byte is stored as the character of that number.
std::string stored(std::string_view bytes) {
  std::string text;
  for (const unsigned char byte : bytes) {
    if (byte >= 0x80) text += static_cast<char>(0xC0 | byte >> 6);
    text += static_cast<char>(byte >= 0x80 ? byte & 0xBF : byte);
  }
  return text;
}

std::string restored(const Json& json) {
  const auto text = json.get<std::string>();
  std::string bytes;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto lead = static_cast<unsigned char>(text[i]);
    bytes += static_cast<char>(lead >= 0x80 ? lead << 6 | (text.at(++i) & 0x3F) : lead);
  }
  return bytes;
}

Json need_json(const Need& need) {
  Json json{{"feature", need.feature}};
  if (!need.choices.empty()) json["choices"] = need.choices;
  if (need.low != Need::kNoLow) json["low"] = need.low;
  if (need.high != Need::kNoHigh) json["high"] = need.high;
  if (need.period != 0) json["period"] = need.period;
  json["distinctive"] = need.is_distinctive;
  return json;
}

Need read_need(const Json& json) {
  const Need need{.feature = json.at("feature"),
                  .choices = json.value("choices", std::set<std::string>()),
                  .low = json.value("low", Need::kNoLow),
                  .high = json.value("high", Need::kNoHigh),
                  .period = json.value("period", int64_t{0}),
                  .is_distinctive = json.at("distinctive")};
  if (need.period != 0 && (need.period < 0 || need.low < 0 || need.high < need.low))
    throw std::invalid_argument("a cause has a period that does not fit its range");
  return need;
}

}  // namespace

std::string_view input_name(harness::CallKind kind) {
  return kInputs.at(static_cast<size_t>(kind));
}

void to_json(Json& json, const Cause& cause) {
  json = {{"patterns", Json::array()},
          {"message", stored(cause.message)},
          {"intermittent", cause.is_intermittent},
          {"reruns", cause.reruns},
          {"failed_reruns", cause.failed_reruns}};
  if (!cause.earlier_call.empty()) json["earlier_call"] = stored(cause.earlier_call);
  for (const auto& [symptom, needs] : cause.patterns) {
    Json& pattern =
        json["patterns"].emplace_back(Json{{"input", input_name(symptom.input)},
                                           {"kind", kKinds.at(static_cast<size_t>(symptom.kind))},
                                           {"what", stored(symptom.what)},
                                           {"location", stored(symptom.location)},
                                           {"needs", Json::array()}});
    for (const Need& need : needs) pattern["needs"].push_back(need_json(need));
  }
}

void from_json(const Json& json, Cause& cause) {
  cause = {.message = restored(json.at("message")),
           .is_intermittent = json.at("intermittent"),
           .reruns = json.at("reruns"),
           .failed_reruns = json.at("failed_reruns"),
           .earlier_call = restored(json.value("earlier_call", Json("")))};
  for (const Json& each : json.at("patterns")) {
    Pattern& pattern = cause.patterns.emplace_back();
    pattern.symptom = {read_name<harness::CallKind>(each.at("input"), kInputs),
                       read_name<harness::Fault::Kind>(each.at("kind"), kKinds),
                       restored(each.at("what")), restored(each.at("location"))};
    for (const Json& need : each.at("needs")) pattern.needs.push_back(read_need(need));
  }
}

void to_json(nlohmann::json& json, const Cause& cause) { json = nlohmann::json(Json(cause)); }
void from_json(const nlohmann::json& json, Cause& cause) { from_json(Json(json), cause); }

}  // namespace kvassay::campaign
