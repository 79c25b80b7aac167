// Converts a cause to and from the JSON that summary.json and the nightly state hold.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "campaign/findings/cause.h"

namespace kvassay::campaign {

// Reading throws std::exception if the data is not a cause.
void to_json(nlohmann::json& json, const Cause& cause);
void to_json(nlohmann::ordered_json& json, const Cause& cause);
void from_json(const nlohmann::json& json, Cause& cause);
void from_json(const nlohmann::ordered_json& json, Cause& cause);

}  // namespace kvassay::campaign
