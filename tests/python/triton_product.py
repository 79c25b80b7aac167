"""A tuned matrix product in Triton, with host code for a GPU. FAULTS names faults to plant."""

import os

import torch
import triton
import triton.language as tl

import kvassay
from kvassay import In, Out

FAULTS = os.environ.get("FAULTS", "").split()
# The fault spares the first configuration, which a tuner might well find the fastest.
UNMASKED_TILE = tl.constexpr(32 if "one_configuration_unmasked" in FAULTS else 0)
PLAIN_SUM = tl.constexpr("splits_race" in FAULTS)
SPLITS = 2


@kvassay.op(
    a=In("rows depth", "float16", values=(-4, 4)),
    b=In("depth columns", like="a", values=(-4, 4)),
    out=Out("rows columns", "float32"),
    sizes={"rows": range(2, 100), "depth": range(16, 200, 16), "columns": range(16, 100, 16)},
)
def product(a, b):
    return a @ b


@triton.autotune(
    [triton.Config({"TILE": 16}, num_warps=1), triton.Config({"TILE": 32}, num_warps=4)],
    key=["depth"],
    reset_to_zero=None if "tuning_adds_twice" in FAULTS else ["out"],
)
@triton.jit(do_not_specialize=["rows"])
def add_product(a, b, out, rows, depth, columns, TILE: tl.constexpr):
    row = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    column = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    sums = tl.zeros([TILE, TILE], tl.float32)
    for first in range(tl.program_id(2) * 16, depth, tl.num_programs(2) * 16):
        at = first + tl.arange(0, 16)
        left = tl.load(a + row * depth + at[None, :], (row < rows) | (TILE == UNMASKED_TILE), 0)
        sums += tl.dot(left, tl.load(b + at[:, None] * columns + column, column < columns, 0))
    cells, is_inside = out + row * columns + column, (row < rows) & (column < columns)
    if PLAIN_SUM:
        tl.store(cells, tl.load(cells, is_inside) + sums, is_inside)
    else:
        tl.atomic_add(cells, sums, is_inside)


@kvassay.kernel(product, tensors="torch", strides="contiguous", alignment=16)
def multiply(a, b):
    assert a.is_cuda and a.device.type == "cuda" and not torch.ones(1).is_cuda
    assert torch.cuda.get_device_capability(a.device)[0] >= 8
    (rows, depth), columns = a.shape, b.shape[1]
    out = (torch.empty if "sums_not_cleared" in FAULTS else torch.zeros)(
        rows, columns, device="cuda"
    )
    if "result_on_the_host" in FAULTS:
        out = out.cpu()
    if "compiled_extension" in FAULTS:
        raise RuntimeError("CUDA driver version is insufficient")
    if "operand_on_the_host" in FAULTS:
        out += torch.zeros(columns)
    if "own_error_names_cuda" in FAULTS and rows > 64:
        raise RuntimeError("too many rows for this CUDA kernel")
    if "real_graph" in FAULTS:
        torch.cuda.CUDAGraph()
    if "no_triton" in FAULTS:
        return a.float() @ b.float()

    def grid(meta):
        return triton.cdiv(rows, meta["TILE"]), triton.cdiv(columns, meta["TILE"]), SPLITS

    add_product[grid](a, b, out, rows, depth, columns)
    return out
