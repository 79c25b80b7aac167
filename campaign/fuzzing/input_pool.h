// Keeps the fuzzer's best inputs for one op on one backend from night to night. For each coverage
// feature, that is the smallest input that reaches it.
//
// An input is saved as a case file, which keeps its meaning when the generators change. The file's
// note holds the bytes that it was generated from, for libFuzzer to start from.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace kvassay::harness {
class CaseGenerator;
}
namespace kvassay::fuzz {
struct Reply;
}

namespace kvassay::campaign {

class InputPool {
 public:
  // Inputs are saved to each of these folders.
  explicit InputPool(std::vector<std::filesystem::path> folders) : folders_(std::move(folders)) {}

  // Adds a saved input that has been replayed and has passed. A file that has not been added in
  // this way is never removed.
  void add_saved(const std::filesystem::path& file, std::string_view note,
                 const fuzz::Reply& reply);
  // Adds an input that the fuzzer has found. Returns how many new features it reached.
  int64_t add_found(const fuzz::Reply& reply);

  // Saves the new inputs, and removes those that are no longer needed. Throws CannotRun.
  void save(const harness::CaseGenerator& generator);

  std::vector<uint8_t> best_classes() const;
  std::set<std::string> seeds() const;

 private:
  struct Input {
    std::string file_name;  // Empty until it is saved.
    std::string choices;
    uint8_t size_class;
  };

  int64_t add(Input input, const std::vector<uint32_t>& features);
  std::set<std::shared_ptr<Input>> kept() const;

  std::vector<std::filesystem::path> folders_;
  std::vector<std::shared_ptr<Input>> best_;  // By feature.
  std::set<std::string> files_;
};

}  // namespace kvassay::campaign
