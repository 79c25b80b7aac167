// The public C++ interface of the kernels. docs/library.md lists the names that are stable.
#pragma once

#include "optimized/forward_ops.h"
#include "optimized/kv/kv_offloader.h"
#include "optimized/ops.h"
#include "optimized/topk/topk_capturer.h"
