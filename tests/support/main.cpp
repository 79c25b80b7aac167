// The entry point of every test program.
#include <gtest/gtest.h>

#include "ops/built_in.h"

int main(int argc, char** argv) {
  // First, because some suites have a test for each op.
  kvassay::ops::register_built_in_ops();
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
