#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <limits>

#include "core/arithmetic.h"
#include "harness/declared/declared_op.h"
#include "harness/files/case_file.h"
#include "harness/files/stored_case.h"
#include "harness/files/tensor_reader.h"
#include "harness/json/json_node.h"
#include "harness/memory/footprint.h"
#include "harness/specs/op.h"
#include "harness/specs/parameter.h"
#include "support/file_error.h"

namespace kvassay::harness {
namespace {

constexpr int64_t kMaxMultiprocessors = 1024;
// Parsing may take this much memory even under a lower limit. The program itself takes more than
// that.
constexpr int64_t kLeastParsingMemory = 4 << 20;

void check_format(const JsonNode& node) {
  const std::string format = node.string();
  if (format == kCaseFormat) return;
  const std::string_view family = kCaseFormat.substr(0, kCaseFormat.find('/') + 1);
  const bool is_newer =
      format.starts_with(family) && std::strtoll(&format[family.size()], nullptr, 10) > 1;
  node.fail(fmt::format("{} is {}; this kvassay reads {}", node.excerpt(),
                        is_newer ? "a newer format" : "not a case format", kCaseFormat));
}

const Op& read_spec(const JsonNode& node, const std::string& name) {
  const Op* op = nullptr;
  try {
    op = &declared_op(node.text());
  } catch (const support::FileError& error) {
    node.fail(error.what());
  }
  if (op->name() != name) node.fail(fmt::format("declares {}, and not the case's op", op->name()));
  return *op;
}

// A plug-in's declaration wins over the file's, which may be older.
const Op& read_op(const JsonNode& call) {
  const JsonNode node = call.at("op");
  const Op* known = find_op(node.string());
  const std::optional<JsonNode> spec = call.find("spec");
  if (spec && (known == nullptr || known->declaration().empty()))
    return read_spec(*spec, node.string());
  if (!spec && find_displaced_op(node.string()) != nullptr)
    throw CaseOfDisplacedOp(
        fmt::format("it is for the built-in op {}, and the plug-in declares another of that name",
                    node.string()));
  if (known != nullptr) return *known;
  node.fail(
      fmt::format("unknown op {}; the ops are {}", node.excerpt(), fmt::join(op_names(), ", ")));
}

Conditions read_conditions(const JsonNode& root, const Op& op) {
  Conditions conditions;
  if (const auto seed = root.find("schedule_seed")) {
    conditions.schedule_seed =
        static_cast<uint64_t>(seed->whole_number(0, std::numeric_limits<uint64_t>::max()));
  }
  if (const auto count = root.find("multiprocessors")) {
    conditions.multiprocessors = count->integer(1, kMaxMultiprocessors);
  }
  if (const auto variant = root.find("variant")) {
    const std::vector<std::string_view> names = op.variants();
    if (names.empty()) variant->fail(fmt::format("{} has no variants", op.name()));
    conditions.variant = names[variant->choice(names)];
  }
  if (const auto stream = root.find("stream"))
    conditions.stream = stream->integer(0, Conditions::kStreams - 1);
  if (const auto graph = root.find("graph")) conditions.graph = graph->flag();
  if (const auto without = root.find("without_status")) conditions.without_status = without->flag();
  if (const auto sampled = root.find("sampled")) conditions.sampled = sampled->flag();
  if (const auto budget = root.find("memory_budget")) {
    conditions.memory_budget = budget->integer(0, kInt64Max);
  }
  if (const auto axis = root.find("far_axis")) {
    conditions.far_axis = axis->string();
    if (!op.far_dimension(conditions.far_axis))
      axis->fail(fmt::format("{} has no such axis that can be moved far", op.name()));
    conditions.far_lead = root.at("far_lead").integer(1, int64_t{1} << 40);
  } else if (const auto lead = root.find("far_lead")) {
    lead->fail("needs a far_axis");
  }
  return conditions;
}

ExpectedError read_error(const JsonNode& node) {
  node.allow_keys({"kind", "message", "rule"});
  ExpectedError error;
  if (const auto kind = node.find("kind")) {
    error.kind = static_cast<ErrorKind>(kind->choice(kErrorKindNames));
  }
  if (const auto message = node.find("message")) error.message = message->string();
  if (const auto rule = node.find("rule")) error.rule = rule->string();
  return error;
}

class CaseReader {
 public:
  CaseReader(const std::filesystem::path& folder, int64_t max_memory)
      : tensors_(folder), max_memory_(max_memory) {}

  Case read(const JsonNode& root) {
    check_format(root.at("format"));
    Case whole;
    if (const auto calls = root.find("calls")) {
      root.allow_keys({"format", "note", "calls"});
      if (const auto note = root.find("note")) whole.note = note->string();
      const std::vector<JsonNode> items = calls->items();
      if (items.empty()) calls->fail("must hold at least one call");
      is_sequence_ = true;
      whole.calls.resize(items.size());
      for (size_t i = 0; i < items.size(); ++i) read_call(items[i], whole.calls[i]);
    } else {
      read_call(root, whole);
    }
    require_memory("running the case takes at least", memory_for_shapes(whole), max_memory_);
    for (const auto& [node, tensor] : unfilled_) tensors_.read_values(node, *tensor);
    return whole;
  }

 private:
  void read_call(const JsonNode& node, Case& call) {
    node.allow_keys({"format", "op", "note", "args", "expect", "schedule_seed", "multiprocessors",
                     "variant", "stream", "graph", "without_status", "sampled", "memory_budget",
                     "far_axis", "far_lead", "spec"});
    if (const auto format = node.find("format")) check_format(*format);
    call_ = &call;
    const Op& op = read_op(node);
    if (!op.declaration().empty()) call.declared_op = &op;
    call.op = op.name();
    if (const auto note = node.find("note")) call.note = note->string();
    call.conditions = read_conditions(node, op);
    read_arguments(node.at("args"), op.parameters(), "");
    if (const auto expect = node.find("expect")) read_expectation(*expect, op);
  }

  void read_arguments(const JsonNode& node, const std::vector<Parameter>& parameters,
                      const std::string& prefix) {
    std::vector<std::string_view> names(parameters.size());
    std::ranges::transform(parameters, names.begin(), &Parameter::name);
    node.allow_keys(names);
    for (const Parameter& parameter : parameters) {
      const bool may_be_absent = parameter.traits.has_default || parameter.traits.is_result;
      if (may_be_absent && !node.find(parameter.name)) continue;
      read_argument(node.at(parameter.name), parameter, prefix + std::string(parameter.name));
    }
  }

  void read_argument(const JsonNode& node, const Parameter& parameter, const std::string& key) {
    switch (parameter.type) {
      case Parameter::Type::kTensor:
        call_->set(key, tensors_.read_header(node, is_sequence_ && node.find("storage")));
        check_storage(node, call_->tensor(key));
        return reserve(node, call_->tensor(key));
      case Parameter::Type::kInteger:
        return call_->set(key, node.integer());
      case Parameter::Type::kFlag:
        return call_->set(key, node.flag());
      case Parameter::Type::kReal:
        return call_->set(key, static_cast<double>(node.number()));
      case Parameter::Type::kIntegers:
        return call_->set(key, node.integers());
      case Parameter::Type::kChoice:
        return call_->set(key, parameter.takes_any_index && !node.is_string()
                                   ? node.integer()
                                   : static_cast<int64_t>(node.choice(parameter.choices)));
      case Parameter::Type::kList:
        int64_t index = 0;
        for (const JsonNode& item : node.items()) {
          read_arguments(item, parameter.members, item_key(key, index++, ""));
        }
    }
  }

  void read_expectation(const JsonNode& node, const Op& op) {
    node.allow_keys({"tensors", "error", "bad_data"});
    Expectation& expect = call_->expect.emplace();
    const std::optional<JsonNode> tensors = node.find("tensors");
    const std::optional<JsonNode> bad_data = node.find("bad_data");
    expect.bad_data = bad_data && bad_data->flag();
    if (const auto error = node.find("error")) {
      if (expect.bad_data || tensors) error->fail("cannot stand beside bad_data or tensors");
      expect.error = read_error(*error);
    } else if (tensors) {
      read_expected_tensors(*tensors, op, expect.tensors);
    } else {
      expect.is_blank = !bad_data;
    }
  }

  void read_expected_tensors(const JsonNode& node, const Op& op, ByName<TensorData>& tensors) {
    std::vector<std::string_view> names = op.returned();
    for (const auto& [name, value] : call_->args) {
      if (std::holds_alternative<TensorData>(value)) names.push_back(name);
    }
    for (const Parameter& parameter : op.parameters()) {
      const bool is_supplied = parameter.traits.is_result || parameter.name == kStatus;
      if (is_supplied && !call_->has(parameter.name)) names.push_back(parameter.name);
    }
    node.allow_keys(names);
    for (const auto& [name, tensor] : node.members()) {
      reserve(tensor, tensors[name] = tensors_.read_header(tensor, true));
    }
  }

  void check_storage(const JsonNode& node, const TensorData& tensor) {
    if (tensor.storage.empty() && !tensor.has_values) node.at("storage").fail("must be a name");
    if (tensor.storage.empty()) return;
    if (is_sequence_ && tensor.rows)
      node.at("storage").fail("a sequence cannot share a sparse tensor");
    if (storage_is_on_host_.try_emplace(tensor.storage, tensor.on_host).first->second !=
        tensor.on_host) {
      node.at("storage").fail("is shared with a tensor on another device");
    }
  }

  void reserve(const JsonNode& node, TensorData& tensor) {
    if (!tensor.has_values && tensor.storage.empty()) return;
    if (tensor.rows) {
      sparse_bytes_ = saturating_add(sparse_bytes_, tensor.span().end);
      if (sparse_bytes_ > kMaxSparseBytes) {
        node.fail(fmt::format("the sparse tensors span more than the limit of {} TiB together",
                              kMaxSparseBytes >> 40));
      }
    }
    const int64_t values = saturating_multiply(tensor.count(), element_bytes(tensor.dtype));
    require_memory("this tensor alone takes",
                   tensor.rows ? values : std::max(values, tensor.span().end), max_memory_,
                   node.path());
    unfilled_.emplace_back(node, &tensor);
  }

  TensorReader tensors_;
  int64_t max_memory_;
  int64_t sparse_bytes_ = 0;
  bool is_sequence_ = false;
  Case* call_ = nullptr;  // The call that is being read.
  ByName<bool> storage_is_on_host_;
  std::vector<std::pair<JsonNode, TensorData*>> unfilled_;
};

}  // namespace

Case read_case_in(const std::filesystem::path& folder, std::string_view json, int64_t max_memory) {
  return CaseReader(folder, max_memory)
      .read(JsonNode::parse(json, std::max(max_memory, kLeastParsingMemory)));
}

Case read_case(std::string_view bytes, int64_t max_memory) {
  return read_case_in({}, bytes, max_memory);
}

}  // namespace kvassay::harness
