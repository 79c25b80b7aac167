#include "harness/cases/case.h"

#include <stdexcept>
#include <utility>

namespace kvassay::harness {
namespace {

std::string item_prefix(std::string_view list, int64_t index) {
  return std::string(list) + "[" + std::to_string(index) + "].";
}

auto& argument(auto& args, std::string_view name) {
  const auto found = args.find(name);
  if (found == args.end()) throw std::out_of_range("the case has no " + std::string(name));
  return found->second;
}

}  // namespace

std::string item_key(std::string_view list, int64_t index, std::string_view member) {
  return item_prefix(list, index).append(member);
}

void Case::set(std::string_view name, Argument value) {
  args.insert_or_assign(std::string(name), std::move(value));
}

void Case::erase(std::string_view name) { args.erase(std::string(name)); }

TensorData& Case::tensor(std::string_view name) {
  return std::get<TensorData>(argument(args, name));
}

const TensorData& Case::tensor(std::string_view name) const {
  return std::get<TensorData>(argument(args, name));
}

int64_t Case::integer(std::string_view name) const {
  return std::get<int64_t>(argument(args, name));
}

bool Case::flag(std::string_view name) const { return std::get<bool>(argument(args, name)); }

int64_t Case::bytes() const {
  int64_t total = 0;
  for (const auto& [name, value] : args) {
    if (const auto* tensor = std::get_if<TensorData>(&value)) total += std::ssize(tensor->bytes);
  }
  return total;
}

int64_t Case::item_count(std::string_view list) const {
  for (int64_t count = 0;; ++count) {
    const std::string prefix = item_prefix(list, count);
    const auto found = args.lower_bound(prefix);
    if (found == args.end() || !found->first.starts_with(prefix)) return count;
  }
}

}  // namespace kvassay::harness
