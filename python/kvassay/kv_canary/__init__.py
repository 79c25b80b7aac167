"""Our canary kernels, laid out as `sglang.kernels.ops.kv_canary` is, and with its limits."""
