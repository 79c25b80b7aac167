#include "campaign/compiler/cuda_syntax.h"

#include <gmock/gmock.h>

namespace kvassay::campaign {
namespace {

std::string launch_of(const std::string& kernel, const std::string& config) {
  return "::kvassay::emulator::Chevrons(" + config + ").of([=](auto&... kvassay_arguments) { " +
         kernel + "(kvassay_arguments...); })";
}

TEST(CudaSyntax, FindsWhereAKernelsNameBegins) {
  for (const std::string kernel : {"f", "a::b::f", "::f", "f<std::pair<A, B>, (1 > 2)>",
                                   "(*pointer)", "table[i[0]].f", "that->f", "A<int>::f"}) {
    for (const std::string before : {"{ ", "{ if (a) ", "{ else ", "{ case 1: "}) {
      EXPECT_EQ(without_cuda_syntax(before + kernel + "<<<n >> 1, g(1, 2)>>>(x); }"),
                before + launch_of(kernel, "n >> 1, g(1, 2)") + "(x); }");
    }
  }
}

TEST(CudaSyntax, KeepsEachLinesNumber) {
  EXPECT_EQ(without_cuda_syntax("{ f\n# 9 \"a.cu\"\n<<<1,\n2>>>(x); }"),
            "{ " + launch_of("f", "1, 2") + "\n# 9 \"a.cu\"\n\n(x); }");
}

TEST(CudaSyntax, LeavesAllElseAlone) {
  for (const char* text :
       {"{ puts(\"f<<<1, 1>>>() \\\" f<<<1, 1>>>()\"); }", "{ R\"x(\" f<<<1, 1>>>())x\"; }",
        "friend A& operator<<<T>(A&, B<C<D<T>>>);", "{ f<<<1", "'", "", "R\""}) {
    EXPECT_EQ(without_cuda_syntax(text), text);
  }
}

}  // namespace
}  // namespace kvassay::campaign
