// A paged allocator whose free pages are those that a prefix cache gives up.
#pragma once

#include <map>
#include <set>

#include "property_tests/simulator/model.h"

namespace kvassay::simulation {

class PagePool {
 public:
  static constexpr int64_t kRoot = 0;

  PagePool(const Scenario& scenario, Tables& tables, Draw& draw);

  int64_t allocate();  // Evicts the cache's least recently used leaf if it must.
  void free(int64_t page);
  // A page's sliding-window layers live in a pool of their own, which lets go of them sooner.
  void add_window_page(int64_t page);
  bool has_window_page(int64_t page) const { return window_pages_[page] != 0; }
  void drop_window_pages(const std::set<int64_t>& still_needed, Draw& draw);

  // The cache is a tree of full pages. `key` is what a page's KV depends on beyond its parent's.
  std::optional<int64_t> find(int64_t parent, const Integers& key) const;
  // False if it has such a page already. Else the page is now the cache's, with one user.
  bool publish(int64_t parent, const Integers& key, int64_t page);
  void use(int64_t page) { ++cache_.at(page).users; }
  void release(int64_t page);
  CachedTokens next_slice(int64_t count);  // Whole pages, in the order of their numbers.
  Integers idle_pages() const;
  // No request finds the page again, and it stays as it is: a prefix that nobody asks for.
  void set_aside(int64_t page);

  int64_t evictions() const { return evictions_; }

 private:
  struct Node {
    int64_t parent;
    Integers key;
    int64_t depth;
    int64_t users = 1;
    int64_t children = 0;
    int64_t last_use = 0;
  };

  void evict();
  void map_page(int64_t page, int64_t window_page);
  void drop_window_page(int64_t page);

  int64_t page_size_;
  bool has_window_;
  Tables& tables_;
  Integers free_;  // The last is the next.
  Integers free_window_pages_;
  Integers window_pages_;  // By page; 0 for none.
  std::map<int64_t, Node> cache_;
  std::map<std::pair<int64_t, Integers>, int64_t> by_key_;
  int64_t set_aside_ = kRoot;
  int64_t last_swept_ = 0;
  int64_t clock_ = 0;
  int64_t evictions_ = 0;
};

}  // namespace kvassay::simulation
