#include "harness/declared/spec_linker.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

#include "support/file_error.h"

namespace kvassay::harness {
namespace {

using support::FileError;
using Role = TensorSpec::Role;

class Linker {
 public:
  explicit Linker(Spec& spec) : spec_(spec) {}

  void run() {
    if (std::ranges::none_of(spec_.tensors, &TensorSpec::is_written))
      throw FileError("", "the op has no Out and no InOut, so there is nothing to compare");
    for (TensorSpec& tensor : spec_.tensors) resolve_dtypes(tensor);
    add_sizes_of_inputs();
    for (const TensorSpec& tensor : spec_.tensors) resolve_sizes_of(tensor);
    for (const Constraint& constraint : spec_.constraints) use(constraint.source, constraint.holds);
    for (const OwnRule& rule : spec_.rules) add_rule(rule);
    order_sizes();
    require_use_of_each_size();
    allow_empty_calls();
    for (const TensorSpec& tensor : spec_.tensors) constrain(tensor);
    imply_arguments();
    for (SizeSpec& size : spec_.sizes) find_in_shapes(size);
    for (const auto& [name, sizes] : spec_.workloads) {
      for (const auto& [size, value] : sizes) require_size("workloads." + name, size);
    }
  }

 private:
  void resolve_dtypes(TensorSpec& tensor) const {
    const TensorSpec* leader = &tensor;
    for (size_t steps = 0; leader->dtype_of != leader->name; ++steps) {
      const TensorSpec* next = spec_.find_tensor(leader->dtype_of);
      if (next == nullptr)
        throw FileError(leader->name,
                        fmt::format("is like {}, which is no tensor of this op", leader->dtype_of));
      if (steps > spec_.tensors.size()) throw FileError(tensor.name, "`like` leads in a circle");
      leader = next;
    }
    tensor.dtypes = leader->dtypes;
    tensor.dtype_of = leader->name;
    if (tensor.dtypes.empty()) throw FileError(tensor.name, "cannot be like itself");
    if (leader != &tensor && leader->is_optional && tensor.dtypes.size() > 1)
      throw FileError(tensor.name,
                      fmt::format("cannot be like {}, which is optional", leader->name));
    for (const DType dtype : tensor.dtypes) check_dtype(tensor, dtype);
  }

  static void check_dtype(const TensorSpec& tensor, DType dtype) {
    const auto fail = [&](std::string_view cause) {
      throw FileError(tensor.name, fmt::format("{} {}", dtype_name(dtype), cause));
    };
    const auto [lowest, largest] = finite_range(dtype);
    if (!tensor.holds_data() && (is_float(dtype) || dtype == DType::kBool))
      fail("is not an integer dtype");
    if (tensor.skip && (*tensor.skip < lowest || *tensor.skip > largest))
      fail("cannot hold its `skip` value");
    if (!tensor.values) return;
    const auto [low, high] = *tensor.values;
    if (low > largest || high < lowest || (!is_float(dtype) && std::ceil(low) > high))
      fail("holds none of its `values`");
  }

  void add_size(const std::string& name) {
    if (spec_.find_size(name) != nullptr) return;
    SizeSpec size{.name = name};
    if (!is_identifier(name)) size.formula.emplace(name);
    spec_.sizes.push_back(std::move(size));
  }

  // An input's axis is a size, and so is any name in the formula of one.
  void add_sizes_of_inputs() {
    for (const TensorSpec& tensor : spec_.tensors) {
      if (tensor.role == Role::kOut) continue;
      for (const std::string& axis : tensor.axes) add_size(axis);
    }
    // An Out's axis becomes a size if an index points into it. Its name then appears twice, so it
    // is not a misspelling.
    for (const TensorSpec& pointer : spec_.tensors) {
      const auto has_it = [&](const TensorSpec& tensor) {
        return tensor.dim_of(pointer.into).has_value();
      };
      if (std::ranges::any_of(spec_.tensors, has_it)) add_size(pointer.into);
    }
    // NOLINTNEXTLINE(modernize-loop-convert): the list grows.
    for (size_t i = 0; i < spec_.sizes.size(); ++i) {
      const std::optional<Expression> formula = spec_.sizes[i].formula;
      if (!formula) continue;
      for (const std::string& name : formula->names()) add_size(name);
    }
  }

  void require_size(const std::string& user, const std::string& name) const {
    const SizeSpec* size = spec_.find_size(name);
    if (size != nullptr && size->choices.empty()) return;
    std::vector<std::string_view> known;
    for (const SizeSpec& each : spec_.sizes) {
      if (is_identifier(each.name) && each.choices.empty()) known.push_back(each.name);
    }
    throw FileError(user,
                    fmt::format("there is no axis or size called {}; the op has {}. Any other "
                                "must be an integer argument, or listed in `sizes`",
                                name, fmt::join(known, ", ")));
  }

  void use(const std::string& user, const Expression& expression) {
    for (const std::string& name : expression.names()) {
      require_size(user, name);
      used_.insert(name);
    }
  }

  void resolve_sizes_of(const TensorSpec& tensor) {
    std::vector<std::string> axes = tensor.axes;
    for (const std::string& axis : {tensor.into, tensor.page}) {
      if (!axis.empty()) axes.push_back(axis);
    }
    for (const std::string& axis : axes) {
      use(tensor.name, Expression(axis));
      add_size(axis);
      used_.insert(axis);
    }
    for (const std::optional<Expression>& end : {tensor.least, tensor.most}) {
      if (end) use(tensor.name, *end);
    }
  }

  void add_rule(const OwnRule& rule) {
    const std::string key = "rules." + rule.name;
    use(key, rule.holds);
    spec_.constraints.push_back({rule.holds, key});
  }

  void order_sizes() {
    std::vector<SizeSpec> waiting = std::exchange(spec_.sizes, {});
    const auto is_ready = [&](const SizeSpec& size) {
      return !size.formula || std::ranges::all_of(size.formula->names(), [&](const auto& name) {
        return spec_.find_size(name) != nullptr;
      });
    };
    while (!waiting.empty()) {
      const auto next = std::ranges::find_if(waiting, is_ready);
      if (next == waiting.end())
        throw FileError("sizes." + waiting.front().name, "its formula leads in a circle");
      spec_.sizes.push_back(std::move(*next));
      waiting.erase(next);
    }
  }

  // A size that nothing uses is most likely a misspelt axis.
  void require_use_of_each_size() {
    for (const SizeSpec& size : std::views::reverse(spec_.sizes)) {
      if (!size.argument && !used_.contains(size.name)) {
        throw FileError("sizes." + size.name,
                        "no tensor has an axis of this name, and no formula uses it");
      }
      if (size.formula) use("sizes." + size.name, *size.formula);
    }
  }

  void allow_empty_calls() {
    const std::vector<std::string>& axes = spec_.tensors.front().axes;
    const bool may_be_empty = !axes.empty() && !spec_.find_size(axes[0])->formula;
    for (SizeSpec& size : spec_.sizes) {
      if (size.is_listed) continue;
      size.allowed.low = may_be_empty && spec_.depends_on(size.name, axes[0]) ? 0 : 1;
    }
  }

  void constrain(const TensorSpec& tensor) {
    const auto require = [&](const std::string& condition) {
      spec_.constraints.push_back({Expression(condition), tensor.name});
    };
    const auto term = [](const std::string& text) {
      return is_identifier(text) ? text : "(" + text + ")";
    };
    const auto product = [&](std::span<const std::string> axes) {
      std::string text;
      for (const std::string& axis : axes) text += (text.empty() ? "" : " * ") + term(axis);
      return text.empty() ? "1" : text;
    };
    for (const std::string& axis : tensor.axes) {
      if (spec_.find_size(axis)->allowed.at_or_above(-1) < 0) require(term(axis) + " >= 0");
    }
    if (tensor.holds_data()) return;
    // A kernel's `limits` could then mean either the size or each request's length.
    if ((tensor.most || !tensor.batch.empty()) && spec_.find_size(tensor.name) != nullptr)
      throw FileError(tensor.name, "is the name of a size too; rename one of them");

    Number largest = INFINITY;
    for (const DType dtype : tensor.dtypes) largest = std::min(largest, finite_range(dtype).second);
    const auto require_to_fit = [&](const std::string& value) {
      if (largest < 1 << 30) require(fmt::format("{} <= {}", value, static_cast<int64_t>(largest)));
    };
    if (tensor.role == Role::kLengths) {
      require(fmt::format("{} <= {}", term(tensor.least->text()), term(tensor.most->text())));
      return require_to_fit(term(tensor.most->text()));
    }
    const std::string into = term(tensor.into);
    if (tensor.role == Role::kOffsets) {
      require(fmt::format("{} >= 1 or {} == 0", tensor.batch, into));
      return require_to_fit(into);
    }
    require(into + " >= 1");
    require_to_fit(into + " - 1");
    if (tensor.uniqueness != TensorSpec::Uniqueness::kNone && !tensor.skip) {
      const bool is_by_row = tensor.uniqueness == TensorSpec::Uniqueness::kEachRow;
      const std::span axes(tensor.axes);
      require(product(is_by_row && !axes.empty() ? axes.last(1) : axes) + " <= " + into);
    }
    if (tensor.role != Role::kPageTable) return;
    const TensorSpec& lengths = lengths_of(tensor);
    require(term(tensor.page) + " >= 1");
    require(fmt::format("{} <= {} * {}", term(lengths.least->text()), term(tensor.axes.back()),
                        term(tensor.page)));
    if (!spec_.may_share_pages(tensor)) require(product(tensor.axes) + " <= " + into);
  }

  const TensorSpec& lengths_of(const TensorSpec& table) const {
    const TensorSpec* lengths = spec_.find_tensor(table.lengths);
    if (lengths == nullptr || lengths->role != Role::kLengths || lengths->is_optional) {
      throw FileError(table.name, fmt::format("its lengths, {}, must be a Lengths argument that "
                                              "is not optional",
                                              table.lengths));
    }
    if (table.axes.empty() || !std::equal(table.axes.begin(), table.axes.end() - 1,
                                          lengths->axes.begin(), lengths->axes.end())) {
      throw FileError(table.name, fmt::format("must have the axes of {}, and then one more for a "
                                              "request's pages",
                                              lengths->name));
    }
    return *lengths;
  }

  void find_in_shapes(SizeSpec& size) const {
    for (const TensorSpec& tensor : spec_.tensors) {
      for (const std::string& axis : tensor.axes) {
        if (!spec_.depends_on(axis, size.name)) continue;
        size.is_in_a_shape = true;
        size.is_in_a_last_axis |=
            &axis == &tensor.axes.back() && (tensor.holds_data() || !tensor.page.empty());
      }
    }
  }

  // A call must determine all of its sizes, so those that the inputs' shapes leave open become
  // arguments.
  void imply_arguments() {
    std::set<std::string> known;
    for (const TensorSpec& tensor : spec_.tensors) {
      if (tensor.role != Role::kOut && !tensor.is_optional)
        known.insert(tensor.axes.begin(), tensor.axes.end());
    }
    for (const SizeSpec& size : spec_.sizes) {
      if (size.argument) known.insert(size.name);
    }
    for (SizeSpec& size : spec_.sizes) {
      add_what_follows(known);
      if (!known.insert(size.name).second) continue;
      if (std::ranges::count(spec_.arguments, size.name) > 0) {
        throw FileError(size.name,
                        "is both an argument and a size that no input's shape tells; "
                        "rename one of them");
      }
      size.argument = Parameter::Type::kInteger;
      size.is_implied = true;
    }
  }

  // This mirrors how sizes_of_call() works out one size from the others.
  void add_what_follows(std::set<std::string>& known) const {
    for (size_t pass = 0; pass < spec_.sizes.size(); ++pass) {
      for (const SizeSpec& size : spec_.sizes) {
        if (!size.formula) continue;
        std::vector<std::string> open = size.formula->names();
        std::erase_if(open, [&](const std::string& name) { return known.contains(name); });
        if (open.empty()) known.insert(size.name);
        if (open.size() == 1 && known.contains(size.name) && size.formula->is_increasing())
          known.insert(open[0]);
      }
    }
  }

  Spec& spec_;
  std::set<std::string> used_;
};

}  // namespace

void link(Spec& spec) { Linker(spec).run(); }

}  // namespace kvassay::harness
