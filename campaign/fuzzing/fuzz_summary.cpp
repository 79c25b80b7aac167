#include "campaign/fuzzing/fuzz_summary.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "campaign/findings/cause_json.h"
#include "core/message.h"
#include "core/rules.h"
#include "harness/declared/declared_op.h"
#include "harness/generation/draw.h"
#include "optimized/variants.h"
#include "support/text.h"

namespace kvassay::campaign {
namespace {

using States = std::span<const fuzz::FuzzState* const>;
using Json = nlohmann::ordered_json;

int64_t sum(States states, const auto& count_of) {
  int64_t total = 0;
  for (const fuzz::FuzzState* state : states) total += count_of(*state);
  return total;
}

void add_large_calls(const harness::Op& op, States states, Tally& tally) {
  const auto counts = [&](const fuzz::FuzzState& state) -> const fuzz::OpCounts& {
    return state.ops.at(fuzz::op_index(op.name()));
  };
  for (size_t kind = 0; kind < tally.large.size(); ++kind) {
    tally.large.at(kind) =
        sum(states, [&](const auto& state) { return counts(state).large_passed.at(kind).load(); });
  }
  const std::vector<std::string_view> names = size_names(op);
  for (size_t i = 0; i < std::min(names.size(), fuzz::kMostSizes); ++i) {
    int64_t most = 0;
    for (const fuzz::FuzzState* state : states)
      most = std::max(most, counts(*state).largest.at(i).load());
    if (most > 0 && op.find_parameter(names[i]) == nullptr)
      tally.largest.emplace_back(names[i], most);
  }
}

Tally tally(const harness::Op& op, const OpenedBackend& backend, States states) {
  const auto passed = [&](harness::CallKind kind) {
    return sum(states, [&](const fuzz::FuzzState& state) {
      return state.ops.at(fuzz::op_index(op.name())).passed.at(static_cast<size_t>(kind)).load();
    });
  };
  Tally result{.valid = passed(harness::CallKind::kValid),
               .bad_data = passed(harness::CallKind::kBadData),
               .refused = passed(harness::CallKind::kRefused)};
  fuzz::SkipCounts skips;
  for (const fuzz::FuzzState* state : states) {
    const fuzz::OpCounts& counts = state->ops.at(fuzz::op_index(op.name()));
    result.failed += counts.failed;
    result.effort.valid_calls += counts.valid_run;
    result.effort.plain_calls_run += counts.plain_run;
    result.effort.plain_calls_skipped += counts.plain_skipped;
    result.effort.calls_without_a_package += counts.without_a_package;
    for (const auto& [reason, count] : counts.skips.by_reason()) skips.add(reason, count);
  }
  result.skips = skips.by_reason();
  add_large_calls(op, states, result);
  for (const Rule& rule : op.rules()) {
    if (!backend.is_held_to(op, rule.id)) continue;
    ++result.rules_total;
    const size_t index = fuzz::rule_index(rule.id);
    if (sum(states, [&](const auto& state) { return state.refusals.at(index).load(); }) == 0) {
      result.rules_not_fired.emplace_back(rule.id);
    }
  }
  if (backend.is_plugin()) return result;
  for (const std::string_view variant : op.variants()) {
    const size_t index = fuzz::variant_index(op.name(), variant);
    if (kVariants.at(index).needs_hopper && !backend.abilities().has_hopper_kernels) continue;
    result.launches.emplace_back(
        variant, sum(states, [&](const auto& state) { return state.launches.at(index).load(); }));
  }
  return result;
}

std::string table_row(std::string_view name, size_t name_width, const Tally& tally) {
  std::vector<std::string> kernels;
  for (const auto& [variant, launches] : tally.launches) {
    if (launches > 0)
      kernels.push_back(fmt::format("{} {}", variant, support::with_commas(launches)));
  }
  const std::string fired =
      tally.rules_total == 0
          ? "none promised"
          : fmt::format("{} of {}", tally.rules_total - std::ssize(tally.rules_not_fired),
                        tally.rules_total);
  return fmt::format("  {:<{}}{:>11}{:>11}{:>11}{:>9}{:>15}{}{}\n", name, name_width,
                     support::with_commas(tally.valid), support::with_commas(tally.bad_data),
                     support::with_commas(tally.refused), support::with_commas(tally.failed), fired,
                     kernels.empty() ? "" : "  ", fmt::join(kernels, ", "));
}

std::string table(const FuzzSummary& summary) {
  size_t width = 22;
  for (const auto& [name, tally] : summary.by_op) width = std::max(width, name.size());
  std::string text = fmt::format("  {:<{}}{:>11}{:>11}{:>11}{:>9}{:>15}{}\n", "op", width, "valid",
                                 "bad data", "refused", "failed", "errors fired",
                                 summary.backend.is_plugin() ? "" : "  kernels run");
  for (const auto& [name, tally] : summary.by_op) text += table_row(name, width, tally);
  return text + table_row("all", width, summary.total);
}

// Names the tensors that are promised to be contiguous, unless all of them are.
std::optional<std::string> strides_gap(const harness::Support& support) {
  std::vector<std::string_view> contiguous;
  bool has_others = false;
  for (const harness::Parameter& parameter : support.op->parameters()) {
    if (parameter.type != harness::Parameter::Type::kTensor || !support.takes(parameter.name))
      continue;
    if (support.strides_of(parameter.name) == harness::Support::Strides::kContiguous) {
      contiguous.push_back(parameter.name);
    } else {
      has_others = true;
    }
  }
  if (contiguous.empty()) return std::nullopt;
  if (!has_others) return "strided tensors (`strides`)";
  return fmt::format("strides in {} (`strides`)", fmt::join(contiguous, ", "));
}

// Returns the dtypes of those of the kernel's tensors for which the op allows several. A built-in
// op has no list of them, so they are gathered from calls that it generates.
std::set<DType> dtype_choices(const harness::Support& support) {
  const harness::Op& op = *support.op;
  const auto is_a_choice = [&](std::string_view tensor) {
    return op.traits_of(tensor).has_several_dtypes && support.takes(tensor);
  };
  std::set<DType> dtypes;
  if (const harness::Spec* spec = spec_of(op)) {
    for (const harness::TensorSpec& tensor : spec->tensors) {
      if (is_a_choice(tensor.name)) dtypes.insert(tensor.dtypes.begin(), tensor.dtypes.end());
    }
    return dtypes;
  }
  constexpr uint64_t kCalls = 200;
  for (uint64_t seed = 0; seed < kCalls; ++seed) {
    harness::Draw draw(seed, harness::Scale::kTiny);
    const harness::Case call = op.generate(draw);
    for (const auto& [name, argument] : call.args) {
      const auto* tensor = std::get_if<harness::TensorData>(&argument);
      if (tensor != nullptr && is_a_choice(name)) dtypes.insert(tensor->dtype);
    }
  }
  return dtypes;
}

std::optional<std::string> dtypes_gap(const harness::Support& support) {
  if (support.accepted.dtypes.empty()) return std::nullopt;
  std::vector<std::string_view> names;
  for (const DType dtype : dtype_choices(support)) {
    if (!support.accepted.takes(dtype)) names.emplace_back(dtype_name(dtype));
  }
  if (names.empty()) return std::nullopt;
  return fmt::format("tensors of {} (`dtypes`)", fmt::join(names, ", "));
}

// Lists what a clean run of this kernel has not tested, each with the promise that would get it
// tested.
std::vector<std::string> gaps_of(const harness::Support& support, const OpenedBackend& backend) {
  using harness::Support;
  std::vector<std::string> gaps;
  if (!support.without.empty())
    gaps.push_back(
        fmt::format("the arguments that it lacks: {}", fmt::join(support.without, ", ")));
  if (const std::optional<std::string> gap = dtypes_gap(support)) gaps.push_back(*gap);
  if (const std::optional<std::string> gap = strides_gap(support)) gaps.push_back(*gap);
  if (support.errors.empty()) gaps.emplace_back("calls that break a rule (`errors`)");
  const harness::Spec* spec = spec_of(*support.op);
  const bool can_have_bad_data =
      spec != nullptr ? !std::ranges::all_of(spec->tensors, &harness::TensorSpec::holds_data)
                      : support.op->find_parameter(harness::kStatus) != nullptr;
  if (support.bad_data == Support::BadData::kSkip && can_have_bad_data)
    gaps.emplace_back("wrong indices and lengths (`bad_data`)");
  if (support.far_offsets == Support::Promise::kNo)
    gaps.emplace_back("offsets past 2^31 elements (`far_offsets`)");
  const bool has_streams = !backend.abilities().has_one_memory;
  if (has_streams && support.streams == Support::Promise::kNo)
    gaps.emplace_back("side streams (`streams`)");
  if (has_streams && support.graphs == Support::Promise::kNo && support.op->returned().empty())
    gaps.emplace_back("CUDA graphs (`graphs`)");
  if (!support.keeps_non_finite && support.op->name().starts_with("attention_"))
    gaps.emplace_back("whether NaN and infinities reach the result (`keeps_non_finite`)");
  return gaps;
}

std::string unpromised(const FuzzSummary& summary) {
  std::map<std::vector<std::string>, std::vector<std::string_view>> ops_by_gaps;
  for (const auto& [op, tally] : summary.by_op) {
    const auto found = summary.backend.supports.find(op);
    if (found != summary.backend.supports.end())
      ops_by_gaps[gaps_of(found->second, summary.backend)].push_back(op);
  }
  std::string text;
  for (const auto& [gaps, ops] : ops_by_gaps) {
    if (gaps.empty()) continue;
    text +=
        fmt::format("  Not covered in {}, since the kernel's promises leave them out:\n    {}\n",
                    fmt::join(ops, ", "), fmt::join(gaps, "\n    "));
  }
  return text;
}

// Describes the largest calls of the run, since a slow kernel or a short run reaches only smaller
// ones.
std::string reach(const FuzzSummary& summary) {
  std::string text;
  for (const auto& [op, tally] : summary.by_op) {
    const auto [models, capacities, far] = tally.large;
    if (models + capacities + far == 0) continue;
    std::vector<std::string> sizes;
    sizes.reserve(tally.largest.size());
    for (const auto& [name, most] : tally.largest)
      sizes.push_back(fmt::format("{} {}", name, support::with_commas(most)));
    std::vector<std::string> parts;
    if (far > 0) parts.push_back(support::with_commas(far) + " at far offsets");
    if (models + capacities > 0) {
      parts.push_back(fmt::format("{} with {}{}", support::with_commas(models + capacities),
                                  sizes.empty() ? "large sizes" : "up to ",
                                  fmt::join(sizes, ", ")));
    }
    text += fmt::format("    {}: {}\n", op, fmt::join(parts, ", and "));
  }
  return text.empty() ? "" : "  Large calls among the valid ones:\n" + text;
}

// Lists the missed lines. Consecutive missed entries become a range, such as "12-15".
std::vector<std::string> missed_ranges(const std::map<int64_t, bool>& lines) {
  std::vector<std::string> ranges;
  int64_t first = 0;
  for (const auto& [line, has_run] : lines) {
    if (has_run) {
      first = 0;
    } else if (first == 0) {
      ranges.push_back(std::to_string(first = line));
    } else {
      ranges.back() = fmt::format("{}-{}", first, line);
    }
  }
  return ranges;
}

std::string unreached_lines(const FuzzSummary& summary) {
  int64_t total = 0;
  int64_t reached = 0;
  std::string missed;
  for (const auto& [file, lines] : summary.lines) {
    total += std::ssize(lines);
    reached += std::ranges::count_if(lines, [](const auto& line) { return line.second; });
    if (const std::vector<std::string> ranges = missed_ranges(lines); !ranges.empty())
      missed += fmt::format("    {}: {}\n", file, fmt::join(ranges, ", "));
  }
  if (total == 0) return "";
  return fmt::format("  The calls reached {} of the kernels' {}.{}\n{}", reached,
                     support::counted(total, "line"),
                     missed.empty() ? "" : " These never ran:", missed);
}

std::string legend(const FuzzSummary& summary) {
  const auto share = [&](int64_t cases) {
    return fmt::format("{:.0f}%",
                       100.0 * static_cast<double>(cases) /
                           static_cast<double>(std::max<int64_t>(summary.total.cases(), 1)));
  };
  std::string text = fmt::format(
      "  valid    {:>4}  had to give the CPU reference's result, and touch nothing else\n",
      share(summary.total.valid));
  if (summary.total.bad_data > 0) {
    text += fmt::format(
        "  bad data {:>4}  held a wrong index or length, which had to {}do no harm\n",
        share(summary.total.bad_data), summary.backend.is_plugin() ? "" : "be flagged and ");
  }
  if (summary.total.refused > 0) {
    text += fmt::format("  refused  {:>4}  broke a rule, and had to raise its documented error\n",
                        share(summary.total.refused));
  }
  text += reach(summary) + unreached_lines(summary);
  if (summary.skipped > 0) {
    text += fmt::format("  Skipped, and so not counted: {}\n{}",
                        support::counted(summary.skipped, "case"),
                        support::indented(fuzz::describe_skips(summary.total.skips), 4));
  }
  for (const auto& [op, counts] : summary.by_op) {
    for (const std::string_view variant : hopper_kernels_not_run(
             summary.backend.name, op, {counts.launches.begin(), counts.launches.end()}))
      text += fmt::format(
          "  Not covered: the {} kernel of {}, which needs a Hopper GPU or --backend ptx.\n",
          variant, op);
  }
  if (const auto place = summary.backend.abilities(); place.interprets_ptx && place.has_one_memory)
    text +=
        "  Not covered: side streams and CUDA graphs, which a Python plug-in gets only on a GPU.\n";
  text += unpromised(summary);
  return text;
}

std::string finding_text(const Finding& finding) {
  std::string text =
      fmt::format("\n  {} (in {})\n{}", finding.title(), support::counted(finding.hits, "case"),
                  support::indented(finding.fault.details, 4));
  text += support::indented(finding.calls_text(), 4);
  for (const std::string& symptom : finding.symptoms) {
    if (symptom != finding.fault.what) text += fmt::format("    Also seen as: {}\n", symptom);
  }
  for (const std::string& caveat : finding.caveats) text += support::indented(caveat, 4);
  text += fmt::format("    Replay it with: {}\n", finding.replay_command);
  if (finding.reproducer.empty()) return text;
  return text + fmt::format("    Or without kvassay: python {}\n",
                            support::shell_quoted(finding.reproducer.string()));
}

std::string advice_on_time(const FuzzSummary& summary) {
  if (!summary.needs_more_time() || !summary.breakdown.empty()) return "";
  return summary.went_on_until_tested ? "Raise --time: --until-tested reached its limit.\n"
                                      : "Raise --time, or add --until-tested.\n";
}

std::string conclusion(const FuzzSummary& summary) {
  const RunVerdict verdict = summary.verdict();
  if (summary.findings.empty()) {
    if (verdict.status != ExitStatus::kAllWell)
      return verdict.untested_text() +
             "Incomplete: no fault was found, but the run does not pass.\n" +
             advice_on_time(summary);
    return summary.backend.abilities().is_reference
               ? "No findings. Only the reference and the errors were tested: no kernel ran.\n"
               : "No findings: the kernels did what they should in every case that ran.\n";
  }
  using harness::CallKind;
  std::string text =
      verdict.untested_text() + support::counted(std::ssize(summary.findings), "finding") + ":\n";
  for (const auto& [input, heading] : {std::pair{CallKind::kValid, "On valid input"},
                                       {CallKind::kRefused, "On calls that break a rule"},
                                       {CallKind::kBadData, "On bad data"}}) {
    std::string section;
    for (const Finding& finding : summary.findings) {
      if (finding.input == input) section += finding_text(finding);
    }
    if (!section.empty()) text += fmt::format("\n{}:\n{}", heading, section);
  }
  return text;
}

// Returns the end of a sentence on why an op was not tested.
std::string commonest_skip(const Tally& tally) {
  const auto most =
      std::ranges::max_element(tally.skips, {}, [](const auto& skip) { return skip.second; });
  if (most == tally.skips.end() ||
      (most->second < tally.effort.valid_calls && !tally.effort.skips_too_many()))
    return "";
  return fmt::format("; the commonest reason for a skip was that {}", most->first);
}

Json counts_json(const Tally& tally) {
  return {{"valid", tally.valid}, {"bad_data", tally.bad_data}, {"refused", tally.refused}};
}

std::string rate(const FuzzSummary& summary) {
  return support::with_commas(
      std::llround(static_cast<double>(summary.execs()) / std::max(summary.seconds, 1e-3)));
}

}  // namespace

std::vector<std::string_view> hopper_kernels_not_run(
    std::string_view backend, std::string_view op,
    const std::map<std::string_view, int64_t>& launches) {
  std::vector<std::string_view> names;
  if (!harness::abilities_of(backend).has_own_kernels) return names;
  for (const Variant& variant : kVariants) {
    const auto found = launches.find(variant.name);
    if (variant.op != op || !variant.needs_hopper) continue;
    if (found != launches.end() && found->second > 0) return {};
    names.push_back(variant.name);
  }
  return names;
}

int64_t Tally::skipped() const {
  int64_t sum = 0;
  for (const auto& [reason, count] : skips) sum += count;
  return sum;
}

FuzzSummary::FuzzSummary(const OpenedBackend& tested, std::span<const harness::Op* const> ops,
                         States states, std::vector<Finding> found)
    : backend(tested), jobs(static_cast<int>(states.size())), findings(std::move(found)) {
  fuzz::SkipCounts skips;
  for (const harness::Op* op : ops) {
    const Tally& part = by_op.emplace_back(op->name(), tally(*op, backend, states)).second;
    if (const std::optional<std::string> why = why_untested(part.effort))
      untested[op->name()] = *why + commonest_skip(part);
    for (const auto& [reason, count] : part.skips) skips.add(reason, count);
    skipped += part.skipped();
    total.failed += part.failed;
    total.valid += part.valid;
    total.bad_data += part.bad_data;
    total.refused += part.refused;
    total.rules_total += part.rules_total;
    std::ranges::copy(part.rules_not_fired, std::back_inserter(total.rules_not_fired));
  }
  total.skips = skips.by_reason();
}

void FuzzSummary::add_lines(States states) {
  for (const fuzz::FuzzState* state : states) state->lines.add_to(lines);
}

int64_t FuzzSummary::execs() const { return total.cases() + total.failed; }

RunVerdict FuzzSummary::verdict() const {
  Evidence evidence;
  for (const Finding& finding : findings) evidence.faults.push_back({finding.title()});
  for (const auto& [op, tally] : by_op) {
    evidence.asked.emplace(op);
    const auto why = untested.find(op);
    if (why == untested.end() || std::ranges::count(findings, op, &Finding::op) > 0) {
      evidence.tested.emplace(op);
    } else {
      evidence.untested.push_back({std::string(op), why->second});
    }
  }
  // The disk may have failed before the findings were gathered.
  if (findings.empty() && total.failed > 0) evidence.faults.push_back({"a case that failed"});
  if (interrupted) evidence.untested.push_back({"the rest of the run", "it was interrupted"});
  if (!breakdown.empty()) evidence.untested.push_back({"the rest of the run", breakdown});
  return reach_verdict(evidence);
}

bool FuzzSummary::needs_more_time(std::string_view op) const {
  constexpr int64_t kEnoughSkipsToTell = 1000;
  const Tally& tally = std::ranges::find(by_op, op, &decltype(by_op)::value_type::first)->second;
  if (!untested.contains(op) || tally.failed > 0) return false;
  const OpEffort& effort = tally.effort;
  if (effort.valid_calls == 0 && tally.skipped() >= kEnoughSkipsToTell) return false;
  if (effort.calls_without_a_package > 0) return false;
  return !effort.skips_too_many() || effort.plain_calls_skipped < kEnoughSkipsToTell;
}

bool FuzzSummary::needs_more_time() const {
  return std::ranges::any_of(by_op, [&](const auto& op) { return needs_more_time(op.first); });
}

std::string FuzzSummary::progress_line(int64_t finding_count) const {
  const std::string errors = total.rules_total == 0 ? ""
                                                    : fmt::format("{} of {} errors fired, ",
                                                                  rules_fired(), total.rules_total);
  return fmt::format("{:5.0f} s  {} ({} a second), {}{}", seconds,
                     support::counted(execs(), "case"), rate(*this), errors,
                     support::counted(finding_count, "finding"));
}

std::string FuzzSummary::to_text() const {
  return fmt::format("{} {} in {:.0f} s ({} a second) on {} ({}).\n\n{}\n{}\n{}",
                     interrupted || !breakdown.empty() ? "Interrupted after" : "Ran",
                     support::counted(execs(), "case"), seconds, rate(*this), backend.name,
                     backend.device, table(*this), legend(*this), conclusion(*this));
}

std::string FuzzSummary::to_json() const {
  Json json{{"format", kSummaryFormat},
            {"backend", backend.name},
            {"device", backend.device},
            {"seed", seed},
            {"jobs", jobs},
            {"seconds", std::round(seconds * 1000) / 1000},
            {"interrupted", interrupted || !breakdown.empty()},
            {"execs", execs()}};
  json.update(counts_json(total));
  json["skipped"] = skipped;
  json["skip_reasons"] = Json::array();
  for (const auto& [op, tally] : by_op) {
    for (const auto& [reason, count] : tally.skips)
      json["skip_reasons"].push_back({{"op", op}, {"reason", reason}, {"count", count}});
  }
  const RunVerdict reached = verdict();
  json["verdict"] = reached.status == ExitStatus::kAllWell          ? "clean"
                    : reached.status == ExitStatus::kFoundSomething ? "failed"
                                                                    : "incomplete";
  json["untested"] = Json::array();
  for (const auto& [what, why] : reached.untested)
    json["untested"].push_back({{"what", what}, {"why", why}});
  json["findings"] = findings.size();
  json["rules_total"] = total.rules_total;
  json["rules_fired"] = rules_fired();
  json["rules_not_fired"] = total.rules_not_fired;
  for (const auto& [name, tally] : by_op) {
    Json& op = json["ops"][std::string(name)] = counts_json(tally);
    op["failed"] = tally.failed;
    op["skipped"] = tally.skipped();
    op["plain_run"] = tally.effort.plain_calls_run;
    op["plain_skipped"] = tally.effort.plain_calls_skipped;
    const auto [models, capacities, far] = tally.large;
    op["large"] = {{"model", models}, {"capacity", capacities}, {"far", far}};
    op["largest"] = Json::object();
    for (const auto& [size, most] : tally.largest) op["largest"][std::string(size)] = most;
    op["launches"] = Json::object();
    for (const auto& [variant, count] : tally.launches)
      op["launches"][std::string(variant)] = count;
  }
  for (const auto& [file, by_number] : lines) {
    Json& entry = json["lines"][file] = {{"total", by_number.size()}, {"missed", Json::array()}};
    for (const auto& [number, has_run] : by_number) {
      if (!has_run) entry["missed"].push_back(number);
    }
  }
  json["finding_list"] = Json::array();
  for (const Finding& finding : findings) {
    json["finding_list"].push_back({{"op", finding.op},
                                    {"input", input_name(finding.input)},
                                    {"what", finding.fault.what},
                                    {"cause", finding.fault.cause},
                                    {"needs", finding.cause},
                                    {"details", finding.fault.details},
                                    {"caveats", finding.caveats},
                                    {"hits", finding.hits},
                                    {"symptoms", finding.symptoms},
                                    {"file", "findings/" + finding.file.filename().string()},
                                    {"replay", finding.replay_command}});
    if (!finding.reproducer.empty())
      json["finding_list"].back()["reproducer"] =
          "findings/" + finding.reproducer.filename().string();
  }
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace kvassay::campaign
