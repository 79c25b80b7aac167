"""kvassay fuzz --plugin examples/scatter_triton.py"""

import torch
import triton
import triton.language as tl

import kvassay


@triton.jit
def copy_request(tokens, offsets, rows, pool, columns, BLOCK: tl.constexpr):
    request = tl.program_id(0)
    begin = tl.load(offsets + request)
    length = tl.minimum(tl.load(offsets + request + 1) - begin, columns)
    column = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(tokens + begin + column, mask=column < length)
    tl.store(
        pool + tl.load(rows + request) * columns + column, values.to(tl.int32), column < length
    )


@kvassay.kernel("scatter_req_token_ids", tensors="torch", far_offsets=True)
def scatter(flat_in: torch.Tensor, offsets, req_pool_indices, pool_out):
    grid = (len(req_pool_indices), triton.cdiv(pool_out.shape[1], 256))
    copy_request[grid](flat_in, offsets, req_pool_indices, pool_out, pool_out.shape[1], BLOCK=256)
