#include "fuzz/protocol.h"

#include <nlohmann/json.hpp>

namespace kvassay::harness {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Fault, what, details, kind, cause)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Verdict, status, fault, kind, rule, variant, unchecked)

}  // namespace kvassay::harness

namespace kvassay::fuzz {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Greeting, is_available, description, name, runs_on, declarations,
                                   slow_import, visible_gpus)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Request, file, wants_reproducer, fault, wants_places, folder)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Job, is_fuzzing, max_memory, exact_allocations, every_variant,
                                   ops, pools_inputs, seed, scratch, reports_features, best_classes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Reply, verdict, unreadable, is_progress, compile_time, op, text,
                                   features, size_class)

// MessagePack, since a path or a message need not be UTF-8.
template <class Message>
std::string encode(const Message& message) {
  std::string bytes;
  nlohmann::json::to_msgpack(nlohmann::json(message), bytes);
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
