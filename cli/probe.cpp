#include "cli/probe.h"

#include <nlohmann/json.hpp>

#include "campaign/verdict.h"
#include "support/text.h"

namespace kvassay::cli {

ExitStatus run_probe(BackendChoice choice) {
  if (choice.name.empty()) choice.name = "cuda";
  nlohmann::ordered_json answer;
  try {
    const Backend backend = open_backend(choice);
    answer = {{"status", "ready"}, {"backend", backend.name}, {"device", backend.device}};
  } catch (const NoGpu& reason) {
    answer = {{"status", "no_gpu"}, {"reason", reason.what()}};
  } catch (const CannotRun& reason) {
    answer = {{"status", "broken"}, {"reason", reason.what()}};
  }
  print(answer.dump(-1, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace) +
        "\n");
  Evidence evidence{.asked = {choice.name}};
  if (answer["status"] == "ready") evidence.tested = evidence.asked;
  return reach_verdict(evidence).status;
}

}  // namespace kvassay::cli
