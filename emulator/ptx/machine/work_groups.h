// Asynchronous work that a thread commits in groups, and that ends when it waits for its group.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <utility>
#include <vector>

namespace kvassay::emulator::ptx {

class WorkGroups {
 public:
  void add(std::function<void()> ending) { open_.push_back(std::move(ending)); }
  void commit() { committed_.push_back(std::exchange(open_, {})); }

  // Ends all but the newest `left_running` of the committed groups.
  void wait(uint64_t left_running) {
    for (; committed_.size() > left_running; committed_.pop_front()) {
      for (const std::function<void()>& ending : committed_.front()) ending();
    }
  }

  void clear() {
    open_.clear();
    committed_.clear();
  }

 private:
  using Group = std::vector<std::function<void()>>;

  Group open_;
  std::deque<Group> committed_;
};

}  // namespace kvassay::emulator::ptx
