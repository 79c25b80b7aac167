#include "cli/probe.h"

#include <nlohmann/json.hpp>

#include "campaign/verdict.h"
#include "campaign/workers/opened_backend.h"
#include "support/text.h"

namespace kvassay::cli {

campaign::ExitStatus run_probe(campaign::BackendChoice choice) {
  if (choice.name.empty() && choice.plugin.empty()) choice.name = harness::kGpuBackend;
  choice.may_emulate_plugin = false;
  nlohmann::ordered_json answer;
  try {
    const campaign::OpenedBackend backend = campaign::open_backend(choice);
    answer = {{"status", "ready"}, {"backend", backend.name}, {"device", backend.device}};
  } catch (const campaign::NoGpu& reason) {
    answer = {{"status", "no_gpu"}, {"reason", reason.what()}};
  } catch (const support::CannotRun& reason) {
    answer = {{"status", "broken"}, {"reason", reason.what()}};
  }
  support::print(
      answer.dump(-1, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace) + "\n");
  campaign::Evidence evidence{.asked = {choice.plugin.empty() ? choice.name : choice.plugin}};
  if (answer["status"] == "ready") evidence.tested = evidence.asked;
  return campaign::reach_verdict(evidence).status;
}

}  // namespace kvassay::cli
