#include <kvassay/c_api.h>

#include <string>

#include "bindings/c_status.h"
#include "bindings/named_launch.h"
#include "core/dlpack.h"

namespace kvassay::bindings {
namespace {

NamedArgument convert(const KvassayArgument& argument) {
  if (argument.name == nullptr) throw WrongCall("an argument has no name");
  const std::string_view name = argument.name;
  if (argument.type == KVASSAY_INTEGER) return {name, argument.integer};
  if (argument.type == KVASSAY_REAL) return {name, argument.real};
  if (argument.type == KVASSAY_TENSOR && argument.tensor != nullptr) {
    return {name, from_dlpack(name.ends_with("].tensor") ? as_raw_bits(*argument.tensor)
                                                         : *argument.tensor)};
  }
  const bool is_list =
      argument.integer == 0 || (argument.integer > 0 && argument.integers != nullptr);
  if (argument.type == KVASSAY_INTEGERS && is_list)
    return {name, std::vector(argument.integers, argument.integers + argument.integer)};
  throw WrongCall("the argument " + std::string(name) + " has no value");
}

auto with_named_call(const char* op, const KvassayCall& call, const auto& use) {
  if (op == nullptr) throw WrongCall("the op has no name");
  std::vector<NamedArgument> arguments;
  arguments.reserve(std::max<int64_t>(call.argument_count, 0));
  for (int64_t i = 0; i < call.argument_count; ++i) arguments.push_back(convert(call.arguments[i]));
  return use(NamedCall{op, arguments});
}

}  // namespace
}  // namespace kvassay::bindings

using namespace kvassay::bindings;

int32_t kvassay_abi_version() { return KVASSAY_ABI_VERSION; }

KvassayStatus kvassay_run(const char* op, KvassayCall* call) {
  if (call == nullptr) return KVASSAY_FAILED;
  try {
    with_named_call(op, *call,
                    [&](const kvassay::NamedCall& named) { launch(named, call->stream); });
    return KVASSAY_OK;
  } catch (const kvassay::Error& error) {
    return kvassay_refuse(call, status_of(error.kind()), error.what());
  } catch (const std::exception& error) {
    return kvassay_refuse(call, KVASSAY_FAILED, error.what());
  }
}

int64_t kvassay_workspace_bytes(const char* op, const KvassayCall* call) {
  try {
    return call != nullptr ? with_named_call(op, *call, workspace_bytes) : 0;
  } catch (const std::exception&) {
    return 0;
  }
}
