#include "fuzz/protocol.h"

#include <nlohmann/json.hpp>
#include <type_traits>

#include "fuzz/bounded_text.h"

namespace kvassay::harness {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Fault, what, details, kind, cause)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Verdict, status, fault, kind, rule, variant, unchecked,
                                   has_reference_failed)

}  // namespace kvassay::harness

namespace kvassay::fuzz {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Greeting, is_available, description, name, runs_on, declarations,
                                   slow_imports, visible_gpus, has_no_gpu, specs, spare_gpu_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Request, file, wants_reproducer, fault, wants_places, folder,
                                   is_experiment)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Job, is_fuzzing, max_memory, exact_allocations, every_variant,
                                   ops, pools_inputs, makes_large_calls, seed, scratch,
                                   reports_features, best_classes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Reply, verdict, unreadable, text, features, size_class)

namespace {

// `key` is the name of the field that `value` is, or is an item of.
void bound_strings(nlohmann::json& value, std::string_view key) {
  if (key == "text" || key == "declarations" || key == "specs" || key == "features")
    return;  // These are data.
  if (auto* text = value.get_ptr<std::string*>()) {
    *text = key == "what" || key == "cause" ? bounded_title(*text) : bounded_text(*text);
  } else if (value.is_structured()) {
    for (const auto& item : value.items())
      bound_strings(item.value(), value.is_object() ? item.key() : key);
  }
}

}  // namespace

// MessagePack, since a path or a message need not be UTF-8.
template <class Message>
std::string encode(const Message& message) {
  nlohmann::json fields(message);
  if constexpr (std::is_same_v<Message, Greeting> || std::is_same_v<Message, Reply>)
    bound_strings(fields, "");
  std::string bytes;
  nlohmann::json::to_msgpack(fields, bytes);
  return bytes;
}

template <class Message>
Message decode(const std::string& bytes) {
  return nlohmann::json::from_msgpack(bytes).get<Message>();
}

template std::string encode(const Greeting&);
template std::string encode(const Job&);
template std::string encode(const Request&);
template std::string encode(const Reply&);
template Greeting decode(const std::string&);
template Job decode(const std::string&);
template Request decode(const std::string&);
template Reply decode(const std::string&);

}  // namespace kvassay::fuzz
