#include "harness/judging/stray_reads.h"

#include <algorithm>
#include <cstring>
#include <random>
#include <set>

#include "core/message.h"
#include "core/named_call.h"
#include "harness/generation/draw.h"
#include "harness/judging/memory_comparison.h"
#include "harness/judging/row_order.h"
#include "harness/specs/parameter.h"

namespace kvassay::harness {
namespace {

using Outputs = ByName<TensorData>;

// With this many repeats, a result that varies because of a race is mistaken for a stray read at
// most once in 6e8 tries.
constexpr int kRepeats = 16;

Outputs outputs_of(const Image& image) {
  Outputs outputs;
  for (const auto& [name, placement] : image.layout().placements()) {
    if (!placement.traits.is_output || name == kWorkspace) continue;
    TensorData& tensor = outputs[name] = image.binding().load(name);
    if (placement.traits.rows_are_unordered) sort_rows(tensor);
  }
  return outputs;
}

class Experiment {
 public:
  Experiment(const Op& op, Backend& backend, const Image& before)
      : op_(op), backend_(backend), before_(before) {}

  Outputs run_unchanged() const { return run(Image(before_)); }

  // Runs the call after changing the unneeded bytes in `place`, or in all places if `place` is
  // empty.
  Outputs run_changed(const std::string& place) const {
    const Image image(before_);
    // Zeros are harmless if they are read as indices, and they differ from the poison, which reads
    // as NaN.
    for (const auto& [block, range] : gaps_) {
      if (place.empty() || place == side_of(block, range))
        std::memset(image.binding().base(block) + range.begin, 0, range.size());
    }
    for (const auto& [name, rows] : spare_rows_) {
      if (!place.empty() && place != in_spare_rows(name)) continue;
      TensorData tensor = image.binding().load(name);
      for (const int64_t row : rows) {
        for (int64_t i = row * tensor.row_count(); i < (row + 1) * tensor.row_count(); ++i)
          *tensor.at(i) ^= std::byte{1};
      }
      image.binding().store(name, tensor.bytes);
    }
    return run(image);
  }

  std::set<std::string> places() const {
    std::set<std::string> names;
    for (const auto& [block, range] : gaps_) names.insert(side_of(block, range));
    for (const auto& [name, rows] : spare_rows_) names.insert(in_spare_rows(name));
    return names;
  }

 private:
  static std::string in_spare_rows(const std::string& tensor) {
    return "of a row of " + tensor + " that the call does not name";
  }
  std::string side_of(size_t block, Range range) const {
    return before_.layout().neighbour(block, range.begin + range.size() / 2).side;
  }
  Outputs run(const Image& image) const {
    backend_.run(op_, image);
    return outputs_of(image);
  }

  const Op& op_;
  Backend& backend_;
  const Image& before_;
  std::vector<std::pair<size_t, Range>> gaps_ = before_.layout().gaps();
  ByName<Integers> spare_rows_ = op_.spare_rows(before_.layout().call());
};

}  // namespace

std::optional<Fault> find_stray_read(const Op& op, Backend& backend, const Image& before,
                                     const Image& after) {
  const Experiment experiment(op, backend, before);
  const Outputs usual = outputs_of(after);
  const Outputs changed = experiment.run_changed("");
  if (changed == usual) return std::nullopt;
  // The repeats come in random order, because a GPU's scheduler can alternate between two outcomes
  // of a race. That would look like an effect of the changed bytes.
  Draw order(std::random_device()(), Scale::kTiny);
  for (const int64_t trial : order.permutation(2 * kRepeats)) {
    const bool repeats = trial < kRepeats ? experiment.run_unchanged() == usual
                                          : experiment.run_changed("") == changed;
    if (!repeats) return std::nullopt;
  }

  Fault fault{"a read outside what the call needs", "", Fault::Kind::kStrayAccess};
  for (const std::string& place : experiment.places()) {
    if (experiment.run_changed(place) == usual) continue;
    fault.what = "a read " + place;
    break;
  }
  for (const auto& [name, tensor] : usual) {
    const auto difference = compare_tensors(name, op.traits_of(name), tensor, changed.at(name));
    if (!difference) continue;
    fault.details =
        "with other bytes there, " +
        replace_all(replace_all(difference->details, "expected ", "was "), "got ", "now ");
    break;
  }
  return fault;
}

}  // namespace kvassay::harness
