#include "property_tests/simulator/page_pool.h"

#include <algorithm>
#include <stdexcept>

namespace kvassay::simulation {
namespace {

Integers shuffled_pages(int64_t pages, Draw& draw) {
  Integers all = draw.fork().permutation(pages);
  std::erase(all, 0);
  return all;
}

int64_t take_last(Integers& pages) {
  const int64_t page = pages.back();
  pages.pop_back();
  return page;
}

}  // namespace

PagePool::PagePool(const Scenario& scenario, Tables& tables, Draw& draw)
    : page_size_(scenario.page_size),
      has_window_(scenario.window > 0),
      tables_(tables),
      free_(shuffled_pages(scenario.pages(), draw)),
      free_window_pages_(shuffled_pages(scenario.pages(), draw)),
      window_pages_(scenario.pages()) {}

int64_t PagePool::allocate() {
  if (free_.empty()) evict();
  const int64_t page = take_last(free_);
  add_window_page(page);
  return page;
}

void PagePool::free(int64_t page) {
  drop_window_page(page);
  free_.push_back(page);
}

void PagePool::evict() {
  const auto urgency = [](const auto& entry) {
    return std::pair(entry.second.users + entry.second.children > 0, entry.second.last_use);
  };
  const auto oldest = std::ranges::min_element(cache_, {}, urgency);
  if (oldest == cache_.end() || urgency(*oldest).first)
    throw std::logic_error("the simulated pool is full");
  const auto& [page, node] = *oldest;
  if (node.parent != kRoot) --cache_.at(node.parent).children;
  by_key_.erase({node.parent, node.key});
  free(page);
  cache_.erase(oldest);
  ++evictions_;
}

void PagePool::map_page(int64_t page, int64_t window_page) {
  window_pages_[page] = window_page;
  for (int64_t i = 0; i < page_size_; ++i)
    tables_.full_to_swa[page * page_size_ + i] =
        window_page == 0 ? 0 : window_page * page_size_ + i;
}

void PagePool::add_window_page(int64_t page) {
  if (has_window_ && !has_window_page(page)) map_page(page, take_last(free_window_pages_));
}

void PagePool::drop_window_page(int64_t page) {
  if (!has_window_page(page)) return;
  free_window_pages_.push_back(window_pages_[page]);
  map_page(page, 0);
}

void PagePool::drop_window_pages(const std::set<int64_t>& still_needed, Draw& draw) {
  Draw bulk = draw.fork();
  for (int64_t page = 1; page < std::ssize(window_pages_); ++page) {
    if (page != set_aside_ && !still_needed.contains(page) && bulk.one_in(12))
      drop_window_page(page);
  }
}

std::optional<int64_t> PagePool::find(int64_t parent, const Integers& key) const {
  const auto found = by_key_.find({parent, key});
  if (found == by_key_.end() || found->second == set_aside_) return std::nullopt;
  return found->second;
}

bool PagePool::publish(int64_t parent, const Integers& key, int64_t page) {
  if (!by_key_.try_emplace({parent, key}, page).second) return false;
  cache_.emplace(page, Node{parent, key, parent == kRoot ? 0 : cache_.at(parent).depth + 1});
  if (parent != kRoot) ++cache_.at(parent).children;
  return true;
}

void PagePool::release(int64_t page) {
  Node& node = cache_.at(page);
  --node.users;
  node.last_use = ++clock_;
}

CachedTokens PagePool::next_slice(int64_t count) {
  CachedTokens tokens;
  auto next = cache_.upper_bound(last_swept_);
  for (; next != cache_.end() && std::ssize(tokens.slots) < count; ++next) {
    const auto& [page, node] = *next;
    last_swept_ = page;
    int64_t previous = node.parent == kRoot ? -1 : (node.parent + 1) * page_size_ - 1;
    for (int64_t i = 0; i < page_size_; ++i) {
      tokens.positions.push_back(node.depth * page_size_ + i);
      tokens.previous_slots.push_back(previous);
      previous = tokens.slots.emplace_back(page * page_size_ + i);
    }
  }
  tokens.ends_pass = next == cache_.end();
  if (tokens.ends_pass) last_swept_ = 0;
  return tokens;
}

Integers PagePool::idle_pages() const {
  Integers pages;
  for (const auto& [page, node] : cache_) {
    if (node.users == 0) pages.push_back(page);
  }
  return pages;
}

void PagePool::set_aside(int64_t page) {
  set_aside_ = page;
  use(page);
}

}  // namespace kvassay::simulation
