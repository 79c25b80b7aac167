"""kvassay fuzz --plugin examples/scatter_triton.py"""

import torch
import triton
import triton.language as tl

import kvassay


@triton.jit
def copy_request(tokens, offsets, rows, pool, columns, blocks, BLOCK: tl.constexpr):
    request = tl.program_id(0) // blocks
    begin = tl.load(offsets + request)
    length = tl.minimum(tl.load(offsets + request + 1) - begin, columns)
    column = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(tokens + begin + column, mask=column < length)
    tl.store(
        pool + tl.load(rows + request) * columns + column, values.to(tl.int32), column < length
    )


@kvassay.kernel("scatter_req_token_ids", tensors="torch")
def scatter(flat_in: torch.Tensor, offsets, req_pool_indices, pool_out):
    # A kernel is given views too, so it must follow their strides or else refuse them.
    if not all(each.is_contiguous() for each in (flat_in, offsets, req_pool_indices, pool_out)):
        raise ValueError("the tensors must be contiguous")
    columns = pool_out.shape[1]
    blocks = triton.cdiv(columns, 256)
    copy_request[(len(req_pool_indices) * blocks,)](
        flat_in, offsets, req_pool_indices, pool_out, columns, blocks, BLOCK=256
    )
