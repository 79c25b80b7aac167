"""A right scatter kernel, with the faults that the variable FAULTS lists."""

import os
import random
import time
from typing import Any

import kvassay

FAULTS = os.environ.get("FAULTS", "").split(",")
chance = random.SystemRandom().random


@kvassay.kernel("scatter_req_token_ids", compile_time=0)
def scatter(flat_in: Any, offsets: Any, req_pool_indices: Any, pool_out: Any) -> None:
    if "skips" in FAULTS and len(flat_in) > 0:
        raise kvassay.Unsupported("no tokens yet")
    if "rarely_hangs" in FAULTS and chance() < 0.01:
        time.sleep(1e6)
    if "hangs_on_4242" in FAULTS and list(flat_in) == [4242]:
        time.sleep(1e6)
    if "shouts" in FAULTS:
        raise RuntimeError("A" * 5_000_000)
    for request, row in enumerate(req_pool_indices):
        tokens = flat_in[offsets[request] : offsets[request + 1]][: pool_out.shape[1]]
        if len(tokens) > 0:
            pool_out[row, : len(tokens)] = tokens
        if "last_of_three" in FAULTS and len(tokens) > 4 and len(tokens) % 4 == 3:
            pool_out[row, len(tokens) - 1] += 1
        if "eight_tokens" in FAULTS and len(tokens) == 8:
            pool_out[row, 0] += 1
    if pool_out.size == 0:
        return
    if "three_requests" in FAULTS and len(req_pool_indices) == 3 and len(flat_in) > 0:
        pool_out[0, 0] += 1
    if "token_4242" in FAULTS and list(flat_in) == [4242]:
        pool_out[0, 0] += 1
    if "token_4343" in FAULTS and list(flat_in) == [4343]:
        pool_out[0, 0] += 1
    if "large_pool" in FAULTS and len(req_pool_indices) * pool_out.shape[1] > 40:
        pool_out[0, 0] += 1
    if "slow" in FAULTS:
        time.sleep(0.05)
    if "sometimes" in FAULTS and chance() < 0.05:
        pool_out[0, 0] += 1
    if "always" in FAULTS:
        pool_out[0, 0] += 2
