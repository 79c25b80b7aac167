#include "optimized/topk/host_threads.h"

#include <dlfcn.h>

namespace kvassay {
namespace {

struct OpenMp {
  template <class Function>
  Function* find(const char* name) const {
    return library != nullptr ? reinterpret_cast<Function*>(dlsym(library, name)) : nullptr;
  }

  void* library = dlopen("libgomp.so.1", RTLD_NOW);
  using Parallel = void(void (*body)(void*), void* data, unsigned threads, unsigned flags);
  Parallel* parallel = find<Parallel>("GOMP_parallel");
  int (*most_threads)() = find<int()>("omp_get_max_threads");
  int (*team_size)() = find<int()>("omp_get_num_threads");
  int (*thread_index)() = find<int()>("omp_get_thread_num");
};

const OpenMp& open_mp() {
  static const OpenMp functions;
  return functions;
}

}  // namespace

int host_thread_count() { return open_mp().parallel != nullptr ? open_mp().most_threads() : 1; }

void share_among_threads(int64_t items, const std::function<void(int64_t, int64_t)>& work) {
  if (host_thread_count() == 1) return work(0, items);
  auto body = [&] {
    const int threads = open_mp().team_size();
    const int index = open_mp().thread_index();
    work(items * index / threads, items * (index + 1) / threads);
  };
  // The whole team: a smaller one would end threads that PyTorch then has to start again.
  open_mp().parallel([](void* data) { (*static_cast<decltype(body)*>(data))(); }, &body, 0, 0);
}

}  // namespace kvassay
