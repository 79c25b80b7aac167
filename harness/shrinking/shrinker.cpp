#include "harness/shrinking/shrinker.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "harness/generation/tensors.h"
#include "harness/judging/run_case.h"
#include "harness/specs/dimension.h"
#include "harness/specs/parameter.h"

namespace kvassay::harness {
namespace {

using Clock = std::chrono::steady_clock;

// Past this many pieces, trying each costs more than it is likely to gain.
constexpr int64_t kMostPieces = 32;

class Shrinker {
 public:
  Shrinker(Case call, const std::function<bool(const Case&)>& still_fails,
           Clock::time_point deadline)
      : op_(op_of(call)),
        best_(std::move(call)),
        still_fails_(still_fails),
        deadline_(deadline),
        kind_(kind_of(best_)) {}

  // Values are simplified last, because zeros often hide the fault in the smaller calls that the
  // cuts try.
  Case run() {
    if (best_.conditions.sampled && !attempt_whole_call()) return best_;
    do {
      do {
        has_progressed_ = false;
        simplify_arguments();
        for (const Dimension& dimension : op_.dimensions(best_)) cut(dimension);
      } while (has_progressed_);
      for (const std::string& name : tensor_names()) {
        forget_sparse_rows(name);
        simplify_values(name);
      }
    } while (has_progressed_);
    return best_;
  }

 private:
  bool is_late() const { return Clock::now() >= deadline_; }

  bool attempt(Case candidate) {
    if (is_late() || is_same(candidate)) return false;
    const Verdict verdict = run_case(candidate, *reference_);
    const bool keeps_kind = verdict.kind == kind_ || verdict.kind == CallKind::kValid;
    if (verdict.status != Verdict::Status::kPassed || !keeps_kind || !still_fails_(candidate))
      return false;
    best_ = std::move(candidate);
    kind_ = verdict.kind;
    return has_progressed_ = true;
  }

  // A call with a NaN argument does not equal itself, so it is treated as unchanged. Otherwise
  // shrinking would never end.
  bool is_same(const Case& candidate) const {
    return candidate == best_ || !(candidate == Case(candidate));
  }

  bool attempt_change(const auto& change) {
    if (is_late()) return false;
    Case candidate = best_;
    change(candidate);
    return attempt(std::move(candidate));
  }

  std::vector<std::string> tensor_names() const {
    std::vector<std::string> names;
    for (const auto& [name, value] : best_.args) {
      if (std::holds_alternative<TensorData>(value)) names.push_back(name);
    }
    return names;
  }

  // The reference never runs on a sampled call, so nothing could tell whether a changed one is
  // still valid. It is therefore shrunk only if a cut that is small enough to run whole fails too.
  bool attempt_whole_call() {
    constexpr int64_t kMostElements = 1 << 22;
    return std::ranges::any_of(Integers{1, 33, 2049}, [&](int64_t steps) {
      Case call = best_;
      for (const Dimension& dimension : op_.dimensions(best_)) {
        const Range rest{steps * dimension.step, extent_of(call, dimension)};
        if (rest.size() > 0) call = without(call, dimension, rest);
      }
      call.conditions.sampled = false;
      const auto is_small = [&](const std::string& name) {
        return call.tensor(name).view(nullptr).element_count() <= kMostElements;
      };
      return std::ranges::all_of(tensor_names(), is_small) && attempt(call);
    });
  }

  void simplify_arguments() {
    if (!attempt_change([](Case& call) { call.conditions = {}; })) {
      attempt_change([](Case& call) { call.conditions = {.variant = call.conditions.variant}; });
      attempt_change(
          [](Case& call) { call.conditions.graph = call.conditions.without_status = false; });
      attempt_change([](Case& call) { call.conditions.stream = 0; });
    }
    for (const Parameter& parameter : op_.parameters()) {
      if (!parameter.traits.has_default && !parameter.traits.is_result) continue;
      attempt_change([&](Case& call) { call.erase(parameter.name); });
    }
    for (bool again = true; again;) {
      again = std::ranges::any_of(op_.simpler_calls(best_),
                                  [&](const Case& call) { return attempt(call); });
    }

    attempt_change([&](Case& call) {
      for (const std::string& name : tensor_names()) call.tensor(name).straighten();
    });
    for (const std::string& name : tensor_names())
      attempt_change([&](Case& call) { call.tensor(name).straighten(); });
  }

  // Large cuts first. Small ones are tried only near the ends, where tiles and batches begin and
  // end.
  void cut(const Dimension& dimension) {
    const auto steps = [&] { return extent_of(best_, dimension) / dimension.step; };
    const auto attempt_cut = [&](int64_t begin, int64_t end) {
      return !is_late() && begin < end &&
             attempt(without(best_, dimension, {begin * dimension.step, end * dimension.step}));
    };
    if (attempt_cut(0, steps())) return;
    attempt_cut(1, steps());
    for (auto size = static_cast<int64_t>(std::bit_floor<uint64_t>(steps())); size > 0; size /= 2) {
      int64_t tried = 0;
      for (int64_t end = steps(); end >= size && tried < kMostPieces; end -= size) {
        tried += attempt_cut(end - size, end) ? 0 : 1;
      }
      while (steps() > size && attempt_cut(0, size)) {
      }
    }
  }

  // Drops stored rows of a sparse input. Far offsets need the tensor's extent, but not the values
  // of the rows that play no part.
  void forget_sparse_rows(const std::string& name) {
    if (!best_.tensor(name).rows || op_.traits_of(name).is_output) return;
    const auto held = [&] { return std::ssize(*best_.tensor(name).rows); };
    for (int64_t size = held(); size > 0 && held() / size <= kMostPieces; size /= 2) {
      for (int64_t end = held(); end >= size; end -= size) {
        attempt_change([&](Case& call) {
          TensorData& tensor = call.tensor(name);
          const int64_t row_bytes = tensor.row_count() * element_bytes(tensor.dtype);
          tensor.rows->erase(tensor.rows->begin() + end - size, tensor.rows->begin() + end);
          tensor.bytes.erase(tensor.bytes.begin() + (end - size) * row_bytes,
                             tensor.bytes.begin() + end * row_bytes);
        });
      }
    }
  }

  // Sets values to zero wherever the call still fails, and tries small whole numbers for the rest.
  void simplify_values(const std::string& name) {
    const TensorData tensor = best_.tensor(name);
    const auto attempt_each = [&](int64_t begin, int64_t end, const auto& simpler) {
      return attempt_change([&](Case& call) {
        TensorData& values = call.tensor(name);
        for (int64_t i = begin; i < end; ++i) {
          const Number value = load_number(values.dtype, values.at(i));
          // Zeros are left alone, because changing only the sign of a zero is not worth a step.
          if (value != 0) store_number(values.dtype, values.at(i), simpler(value));
        }
      });
    };
    const auto zero = [](Number) { return 0; };
    // A uniform output is as short as a zero one, and shows better what was left unwritten.
    if (op_.traits_of(name).is_output && tensor.is_uniform()) return;
    const auto mark = [&](Case& call) {
      call.tensor(name).fill(unwritten(tensor.dtype, {1}).at(0));
    };
    // For a declared op's output, such as a cache, try the uniform marker for unwritten values
    // before zeros, for the same reason.
    if (best_.declared_op != nullptr && op_.traits_of(name).is_output && attempt_change(mark))
      return;
    if (attempt_each(0, tensor.count(), zero)) return;
    for (int64_t size = tensor.count() / 2; size > 0 && tensor.count() / size <= kMostPieces / 2;
         size /= 2) {
      for (int64_t begin = 0; begin < tensor.count(); begin += size)
        attempt_each(begin, std::min(begin + size, tensor.count()), zero);
    }
    if (!attempt_each(0, tensor.count(), [](Number) { return 1; }) && is_float(tensor.dtype)) {
      attempt_each(0, tensor.count(),
                   [](Number value) { return std::isnan(value) ? value : std::round(value); });
    }
  }

  const Op& op_;
  std::unique_ptr<Backend> reference_ = make_reference_backend();
  Case best_;
  const std::function<bool(const Case&)>& still_fails_;
  Clock::time_point deadline_;
  CallKind kind_;
  bool has_progressed_ = false;
};

}  // namespace

Case shrink(Case call, const std::function<bool(const Case&)>& still_fails,
            Clock::time_point deadline) {
  return Shrinker(std::move(call), still_fails, deadline).run();
}

}  // namespace kvassay::harness
