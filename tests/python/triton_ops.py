"""Three declared ops, each with a right kernel in Triton. FAULTS names faults to plant."""

import os

import numpy as np
import torch
import triton
import triton.language as tl

import kvassay
from kvassay import Float, In, Index, InOut, Lengths, Out, PageTable

FAULTS = os.environ.get("FAULTS", "").split()
FLOATS = "float16|bfloat16|float32"
INDEX = tl.constexpr(tl.int32 if "offsets_in_32_bits" in FAULTS else tl.int64)
DEVICE = "cpu" if os.environ.get("TRITON_INTERPRET") else "cuda"


def require_contiguous(*tensors):
    if "strides_ignored" not in FAULTS and not all(each.is_contiguous() for each in tensors):
        raise ValueError("the tensors must be contiguous")


@kvassay.op(
    x=In("tokens hidden", FLOATS),
    weight=In("hidden", like="x"),
    eps=Float(1e-6, 1e-5),
    out=Out("tokens hidden", like="x"),
    workloads={"prefill": {"tokens": 2048, "hidden": 4096}},
)
def rms_norm(x, weight, eps):
    return x * weight / np.sqrt((x**2).mean(axis=1, keepdims=True) + eps)


@triton.jit(do_not_specialize=["hidden"])
def norm_row(x, weight, out, eps, hidden, BLOCK: tl.constexpr):
    start = tl.program_id(0).to(INDEX) * hidden
    squares = tl.zeros([BLOCK], tl.float32)
    for first in range(0, hidden, BLOCK):
        at = first + tl.arange(0, BLOCK)
        values = tl.load(x + start + at, at < hidden, 0).to(tl.float32)
        squares += values * values
    scale = tl.rsqrt(tl.sum(squares) / hidden + eps)
    for first in range(0, hidden, BLOCK):
        at = first + tl.arange(0, BLOCK)
        values = tl.load(x + start + at, at < hidden, 0).to(tl.float32)
        factors = tl.load(weight + at, at < hidden, 0).to(tl.float32)
        tl.store(out + start + at, values * scale * factors, at < hidden)


@kvassay.kernel(rms_norm, tensors="torch", device=DEVICE)
def norm(x, weight, eps, out):
    require_contiguous(x, weight, out)
    stream = torch.cuda.default_stream() if "default_stream" in FAULTS else None
    with torch.cuda.stream(stream):
        norm_row[(len(x),)](x, weight, out, eps, x.shape[1], BLOCK=1024)


@kvassay.op(
    k=In("tokens heads dim", FLOATS),
    cos_sin=In("context dim", "float32", values=(-1, 1)),
    positions=Index("tokens", "int32", into="context"),
    slots=Index("tokens", "int64", into="pool", unique=True, skip=-1),
    cache=InOut("pool heads dim", like="k"),
    sizes={"half": range(4, 129, 4), "dim": "2 * half"},
)
def rope_to_cache(k, cos_sin, positions, slots, cache, half):
    turn = (cos_sin[:, :half] + 1j * cos_sin[:, half:])[positions, None]
    turned = (k[..., :half] + 1j * k[..., half:]) * turn
    cache[slots[slots >= 0]] = np.concatenate([turned.real, turned.imag], 2)[slots >= 0]


@triton.jit(do_not_specialize=["heads", "half"])
def rotate_head(k, cos_sin, positions, slots, cache, heads, half):
    row = tl.program_id(0).to(INDEX)
    slot = tl.load(slots + row // heads).to(INDEX)
    at = tl.arange(0, 128)
    angles = cos_sin + tl.load(positions + row // heads).to(INDEX) * 2 * half + at
    cos, sin = tl.load(angles, at < half), tl.load(angles + half, at < half)
    first = tl.load(k + row * 2 * half + at, at < half).to(tl.float32)
    second = tl.load(k + row * 2 * half + half + at, at < half).to(tl.float32)
    target = cache + ((slot * heads + row % heads) * 2 * half + at)
    if slot >= 0:
        tl.store(target, first * cos - second * sin, at < half)
        tl.store(target + half, second * cos + first * sin, at < half)


@kvassay.kernel(rope_to_cache, tensors="torch", device=DEVICE)
def rotate(k, cos_sin, positions, slots, cache):
    require_contiguous(k, cos_sin, positions, slots, cache)
    tokens, heads, dim = k.shape
    rotate_head[(tokens * heads,)](k, cos_sin, positions, slots, cache, heads, dim // 2)


@kvassay.op(
    q=In("batch heads dim", "float16|bfloat16"),
    k=In("pages page kv_heads dim", like="q"),
    v=In("pages page kv_heads dim", like="q"),
    lengths=Lengths("batch", "int32", least=1, most="width * page"),
    table=PageTable("batch width", "int32", into="pages", page="page", lengths="lengths"),
    out=Out("batch heads dim", like="q"),
    sizes={"page": [1, 16], "dim": [64, 128], "heads": "kv_heads * group"},
)
def paged_decode(q, k, v, lengths, table, page, dim, group):
    out = np.zeros_like(q)
    for request, length in enumerate(lengths):
        pages = table[request, : -(-length // page)]
        keys, values = (each[pages].reshape(-1, *k.shape[2:])[:length] for each in (k, v))
        scores = q[request].reshape(-1, group, dim) @ keys.transpose(1, 2, 0) / dim**0.5
        weights = np.exp(scores - scores.max(2, keepdims=True))
        weights /= weights.sum(2, keepdims=True)
        out[request] = (weights @ values.transpose(1, 0, 2)).reshape(-1, dim)
    return out


@triton.jit(do_not_specialize=["heads", "kv_heads", "width", "page"])
def attend(q, k, v, lengths, table, out, heads, kv_heads, width, page, DIM: tl.constexpr):
    row = tl.program_id(0).to(INDEX)
    request, kv_head = row // heads, row % heads // (heads // kv_heads)
    length = tl.load(lengths + request)
    dims = tl.arange(0, DIM)
    query = tl.load(q + row * DIM + dims).to(tl.float32) / DIM**0.5
    top, total, sums = float("-inf"), 0.0, tl.zeros([DIM], tl.float32)
    for first in range(0, length, 32):
        keys = first + tl.arange(0, 32)
        pages = tl.load(table + request * width + keys // page, keys < length, 0).to(INDEX)
        cells = (((pages * page + keys % page) * kv_heads + kv_head) * DIM)[:, None] + dims
        scores = tl.sum(tl.load(k + cells, (keys < length)[:, None], 0).to(tl.float32) * query, 1)
        scores = tl.where(keys < length, scores, float("-inf"))
        new_top = tl.maximum(top, tl.max(scores))
        weights, kept = tl.exp(scores - new_top), tl.exp(top - new_top)
        values = tl.load(v + cells, (keys < length)[:, None], 0)
        products = weights.to(values.dtype).to(tl.float32)[:, None] * values.to(tl.float32)
        sums = sums * kept + tl.sum(products, 0)
        top, total = new_top, total * kept + tl.sum(weights)
    tl.store(out + row * DIM + dims, sums / total)


@kvassay.kernel(paged_decode, tensors="torch", device=DEVICE)
def decode(q, k, v, lengths, table, out):
    require_contiguous(q, k, v, lengths, table, out)
    batch, heads, dim = q.shape
    if "waits_for_the_gpu" in FAULTS:  # That is no fault, but such a kernel cannot be captured.
        assert (lengths > 0).all().item()
    attend[(batch * heads,)](
        q, k, v, lengths, table, out, heads, k.shape[2], table.shape[1], k.shape[1], DIM=dim
    )
