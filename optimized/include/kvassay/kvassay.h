// The public C++ interface of the kernels. docs/library.md lists the names that are stable.
#pragma once

#include "optimized/ops.h"
#include "optimized/topk/topk_capturer.h"
