// The worker of `kvassay bench` where there is no peer. Its arguments are BACKEND FILTER OUT.
#include <cstdio>

#include "bench/run/session.h"
#include "ops/built_in.h"
#ifdef KVASSAY_HAS_CUDA
#include "bench/gpu/large_call.h"
#include "harness/specs/backend_abilities.h"
#endif

int main(int argc, char** argv) {
  using namespace kvassay::bench;
  try {
    if (argc != 4) throw std::invalid_argument("this program is started by `kvassay bench`");
    kvassay::ops::register_built_in_ops();
    Session session{{.caller = "C++"}};
#ifdef KVASSAY_HAS_CUDA
    if (kvassay::harness::abilities_of(argv[1]).is_gpu) {
      std::unique_ptr<GpuSubject> ours = make_kernel_subject();
      session.measure_large = [subject = ours.get()](const Workload& workload) {
        return measure_large(workload, {subject});
      };
      session.subjects.push_back(std::move(ours));
      describe_gpu(session.results);
    }
#endif
    session.run(argv[2], argv[3]);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "kvassay: %s\n", error.what());
    return 2;
  }
}
