"""Declared ops of the kinds that a server runs, each with a right kernel.

The kernels round as GPU kernels do, and on purpose not as their references do: they sum one term
after another, round products to 16 bits, and use other formulas. FAULTS names faults to plant.
"""

import os

import ml_dtypes
import numpy as np

import kvassay
from kvassay import Choice, Float, In, Index, InOut, Int, Lengths, Offsets, Out, PageTable

FAULTS = os.environ.get("FAULTS", "").split()
FLOATS = "float16|bfloat16|float32"
f32 = np.float32
np.seterr(all="ignore")


def serial_sum(terms, axis=-1, dtype=f32):
    return np.cumsum(terms, axis, dtype).take([-1], axis).astype(f32)


@kvassay.op(
    x=InOut("tokens hidden", FLOATS),
    residual=InOut("tokens hidden", like="x"),
    weight=In("hidden", like="x"),
    eps=Float(1e-6, 1e-5),
)
def fused_add_rms_norm(x, residual, weight, eps):
    residual += x
    x[...] = residual / np.sqrt((residual**2).mean(1, keepdims=True) + eps) * weight


@kvassay.kernel(fused_add_rms_norm)
def add_and_norm(x, residual, weight, eps):
    total = (x.astype(f32) + residual.astype(f32)).astype(x.dtype)
    if "residual_not_stored" not in FAULTS:
        residual[...] = total
    wide = total.astype(f32)
    squares = (wide * wide)[:, : 1024 if "norm_sums_one_block" in FAULTS else None]
    mean = serial_sum(squares, dtype=x.dtype if "norm_sums_in_16_bits" in FAULTS else f32)
    mean /= f32(x.shape[1])
    root = np.sqrt(mean) + f32(eps) if "eps_outside_root" in FAULTS else np.sqrt(mean + f32(eps))
    x[...] = (wide * (1 / root)).astype(x.dtype) * weight


@kvassay.op(
    x=In("tokens hidden", FLOATS),
    weight=In("hidden", like="x"),
    bias=In("hidden", like="x", optional=True),
    out=Out("tokens hidden", like="x"),
    rstd=Out("tokens", "float32"),
)
def layer_norm(x, weight, bias):
    rstd = 1 / np.sqrt(x.var(1) + 1e-5)
    out = (x - x.mean(1, keepdims=True)) * rstd[:, None] * weight
    return out if bias is None else out + bias, rstd


@kvassay.kernel(layer_norm, strides="any")
def two_passes(x, weight, bias, out):
    wide, count = x.astype(f32), x.shape[1]
    centred = wide - serial_sum(wide) / f32(count)
    count -= "sample_variance" in FAULTS and count > 1
    rstd = 1 / np.sqrt(serial_sum(centred * centred) / f32(count) + f32(1e-5))
    shift = 0 if bias is None or "bias_ignored" in FAULTS else bias.astype(f32)
    out[...] = centred * (rstd * weight.astype(f32)) + shift
    return rstd[:, 0]


@kvassay.op(
    x=In("tokens 2*width", FLOATS), kind=Choice("silu", "gelu"), out=Out("tokens width", like="x")
)
def activate_and_multiply(x, kind, width):
    gate, up = x[:, :width], x[:, width:]
    inner = gate if kind == "silu" else 2 * (2 / np.pi) ** 0.5 * (gate + 0.044715 * gate**3)
    return gate / (1 + np.exp(-inner)) * up


@kvassay.kernel(activate_and_multiply)
def by_tanh(x, kind, out):
    gate, up = np.split(x, 2, axis=1)
    gate = gate.astype(f32)
    cubic = f32(0.04715 if "gelu_constant" in FAULTS else 0.044715)
    inner = gate / 2 if kind == "silu" else f32(0.7978845608) * gate * (1 + cubic * gate * gate)
    end = out.shape[1] // 8 * 8 if "tail_not_written" in FAULTS else None
    out[:, :end] = ((gate / 2 * (1 + np.tanh(inner))).astype(x.dtype) * up)[:, :end]


@kvassay.op(
    logits=In("tokens vocabulary", FLOATS),
    cap=Choice(None, 30.0),
    out=Out("tokens vocabulary", "float32"),
)
def log_softmax(logits, cap):
    capped = logits if cap is None else cap * np.tanh(logits / cap)
    shifted = capped - capped.max(1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True))


@kvassay.kernel(log_softmax)
def in_base_two(logits, cap):
    wide = logits.astype(f32)
    wide = (wide if cap is None else f32(cap) * np.tanh(wide / f32(cap))) * f32(np.log2(np.e))
    largest = wide.max(1, keepdims=True, initial=0 if "maximum_from_zero" in FAULTS else -np.inf)
    total = largest + np.log2(serial_sum(np.exp2(wide - largest)))
    return (wide - total) * f32(np.log(2))


@kvassay.op(
    k=In("tokens heads dim", FLOATS),
    cos_sin=In("context dim", "float32", values=(-1, 1)),
    positions=Index("tokens", "int32|int64", into="context"),
    slots=Index("tokens", "int64", into="pool", unique=True, skip=-1),
    cache=InOut("pool heads dim", like="k"),
    sizes={"half": range(4, 129, 4), "dim": "2 * half"},
)
def rope_to_cache(k, cos_sin, positions, slots, cache, half):
    turn = (cos_sin[:, :half] + 1j * cos_sin[:, half:])[positions, None]
    turned = (k[..., :half] + 1j * k[..., half:]) * turn
    cache[slots[slots >= 0]] = np.concatenate([turned.real, turned.imag], 2)[slots >= 0]


@kvassay.kernel(rope_to_cache)
def in_the_keys_dtype(k, cos_sin, positions, slots, cache):
    cos, sin = np.split(cos_sin[positions, None].astype(k.dtype), 2, axis=2)
    first, second = np.split(k, 2, axis=2)
    turned = np.concatenate([first * cos - second * sin, second * cos + first * sin], 2)
    least = -1 if "padding_stored" in FAULTS else int("slot_zero_skipped" in FAULTS)
    cache[slots[slots >= least]] = turned[slots >= least]


@kvassay.op(
    rows=In("tokens width", "float32"),
    slots=Index("tokens", "uint16|uint32|uint64", into="pool", unique=True),
    cache=InOut("pool width", "float16|float32|float8_e5m2"),
)
def store_rows(rows, slots, cache):
    cache[slots] = rows


@kvassay.kernel(store_rows)
def one_at_a_time(rows, slots, cache):
    if "copy_loses_a_bit" in FAULTS:
        rows = (rows.view("uint32") & np.uint32(0xFFFFFFFE)).view(f32)
    for row, slot in zip(rows, slots, strict=True):
        cache[int(slot) % 256 if "slot_in_a_byte" in FAULTS else slot] = row


@kvassay.op(
    x=In("tokens hidden", FLOATS), q=Out("tokens hidden", "int8"), scale=Out("tokens", "float32")
)
def quantize_int8(x):
    scale = np.maximum(np.abs(x).max(1), 1e-10) / 127
    return np.rint(x / scale[:, None]), scale


@kvassay.kernel(quantize_int8)
def by_reciprocal(x, q, scale):
    largest = np.maximum(np.abs(x.astype(f32)).max(1), f32(1e-10))
    scale[...] = largest * f32(1 / 127)
    scaled = x.astype(f32) * (f32(127) / largest)[:, None]
    q[...] = np.trunc(
        scaled if "int8_truncates" in FAULTS else scaled + np.copysign(f32(0.5), scaled)
    )


@kvassay.op(
    x=In("tokens hidden", "float16|bfloat16"),
    q=Out("tokens hidden", "float8_e4m3fn"),
    scales=Out("tokens groups", "float32"),
    sizes={"group": [16, 128], "hidden": "groups * group"},
)
def quantize_fp8(x, groups, group):
    grouped = x.reshape(-1, groups, group)
    scales = np.maximum(np.abs(grouped).max(2), 1e-10) / 448
    return (grouped / scales[..., None]).reshape(x.shape), scales


@kvassay.kernel(quantize_fp8)
def by_group(x, q, scales):
    grouped = x.astype(f32).reshape(*scales.shape, x.shape[1] // scales.shape[1])
    sizes = grouped if "largest_not_absolute" in FAULTS else np.abs(grouped)
    scales[...] = np.maximum(sizes.max(2), f32(1e-10)) / f32(448)
    scaled = np.clip(grouped * (1 / scales)[..., None], -448, 448).reshape(x.shape)
    q[...] = (
        scaled.astype(ml_dtypes.float8_e5m2).astype(f32) if "fp8_too_coarse" in FAULTS else scaled
    )


@kvassay.op(
    a=In("m k", FLOATS),
    b=In("n k", "int8"),
    scales=In("n", "float32", values=(1e-3, 0.1)),
    out=Out("m n", like="a"),
)
def dequantize_and_multiply(a, b, scales):
    return a @ (b.astype(a.dtype) * scales[:, None]).T


@kvassay.kernel(dequantize_and_multiply)
def on_tensor_cores(a, b, scales):
    weights = (
        b.view("uint8" if "weights_unsigned" in FAULTS else "int8") * scales[:, None]
    ).astype(a.dtype)
    total = np.zeros((len(a), len(b)), np.float16 if "product_sums_in_16_bits" in FAULTS else f32)
    for first in range(0, a.shape[1], 16):
        total += a[:, first : first + 16].astype(f32) @ weights[:, first : first + 16].astype(f32).T
    return total.astype(a.dtype)


def attend(q, k, v):
    scores = np.einsum("...d,k...d->...k", q, k) * q.shape[-1] ** -0.5
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return np.einsum("...k,k...d->...d", weights / weights.sum(-1, keepdims=True), v)


def attend_online(q, k, v, is_seen=None):
    """Goes through the keys in tiles, and rounds the weights as a tensor core needs them."""
    largest, total = np.full((len(q), 1), -np.inf, f32), np.zeros((len(q), 1), f32)
    out = np.zeros(q.shape, f32)
    for first in range(0, len(k), 64):
        tile = slice(first, first + 64)
        scores = np.einsum("hd,khd->hk", q.astype(f32), k[tile].astype(f32)) * f32(
            q.shape[1] ** -0.5
        )
        if is_seen is not None:
            scores = np.where(is_seen[tile], scores, f32(-np.inf))
        before, largest = largest, np.maximum(largest, scores.max(1, keepdims=True))
        weights, shrink = np.exp(scores - largest), np.exp(before - largest)
        total = total * shrink + serial_sum(weights)
        out *= 1 if "no_rescale" in FAULTS else shrink
        out += np.einsum("hk,khd->hd", weights.astype(v.dtype).astype(f32), v[tile].astype(f32))
    return out / total


@kvassay.op(
    q=In("batch heads dim", FLOATS),
    k_cache=In("pages page kv_heads dim", like="q"),
    v_cache=In("pages page kv_heads dim", like="q"),
    lengths=Lengths("batch", "int32", least=1, most="width * page"),
    table=PageTable("batch width", "int32", into="pages", page="page", lengths="lengths"),
    out=Out("batch heads dim", like="q"),
    sizes={"page": [1, 4, 16], "dim": [8, 64], "heads": "kv_heads * group"},
)
def decode_attention(q, k_cache, v_cache, lengths, table, group):
    def keys(cache, request):
        slots = cache[table[request]].reshape(-1, *cache.shape[2:])
        return slots[: lengths[request]].repeat(group, 1)

    return np.stack([attend(q[b], keys(k_cache, b), keys(v_cache, b)) for b in range(len(q))])


@kvassay.kernel(decode_attention)
def paged(q, k_cache, v_cache, lengths, table, out):
    page, kv_heads = k_cache.shape[1:3]
    heads = np.arange(q.shape[1])
    source = (
        heads % kv_heads if "heads_interleaved" in FAULTS else heads // (q.shape[1] // kv_heads)
    )
    for request, length in enumerate(
        np.minimum(lengths, 4096 if "context_cut" in FAULTS else lengths)
    ):
        at = np.arange(-(-length // page) * page if "junk_only_masked" in FAULTS else length)
        k, v = (
            cache[table[request, at // page], at % page][:, source] for cache in (k_cache, v_cache)
        )
        out[request] = attend_online(q[request], k, v, at < length)


@kvassay.op(
    x=In("tokens hidden", FLOATS),
    offsets=Offsets("batch", "int32|int64", total="tokens"),
    out=Out("batch hidden", like="x"),
)
def mean_pool(x, offsets):
    return np.stack([part.sum(0) / max(len(part), 1) for part in np.split(x, offsets[1:-1])])


@kvassay.kernel(mean_pool)
def by_request(x, offsets, out):
    for request, (first, end) in enumerate(zip(offsets[:-1], offsets[1:], strict=True)):
        if end > first:
            out[request] = serial_sum(x[first:end].astype(f32), 0)[0] * f32(1 / (end - first))
        elif "empty_request_skipped" not in FAULTS:
            out[request] = 0


@kvassay.op(
    logits=In("tokens vocabulary", FLOATS),
    banned=Int(0, 3),
    token=Out("tokens", "int64"),
    rules={"some_are_left": kvassay.Rule("banned < vocabulary", IndexError)},
)
def greedy_token(logits, banned):
    return banned + logits[:, banned:].argmax(1)


@kvassay.kernel(greedy_token)
def first_of_the_largest(logits, banned):
    if banned >= logits.shape[1] + ("check_off_by_one" in FAULTS):
        raise IndexError("no token is left")
    rest = logits[:, banned:].astype(np.float16 if "compares_in_16_bits" in FAULTS else f32)
    is_largest = rest == rest.max(1, keepdims=True, initial=-np.inf)
    places = np.arange(banned, logits.shape[1])
    if "last_of_ties" in FAULTS:
        return np.where(is_largest, places, 0).max(1)
    return np.where(is_largest, places, logits.shape[1]).min(1, initial=logits.shape[1])


@kvassay.op(
    x=In("tokens heads dim", FLOATS),
    positions=In("tokens", "int64", values=(0, 131071)),
    out=Out("tokens heads dim", like="x"),
    sizes={"half": [4, 32], "dim": "2 * half"},
)
def rotate_by_position(x, positions, half):
    turn = np.exp(1j * positions[:, None, None] * 500000.0 ** (-np.arange(half) / half))
    turned = (x[..., :half] + 1j * x[..., half:]) * turn
    return np.concatenate([turned.real, turned.imag], 2)


@kvassay.kernel(rotate_by_position)
def with_float32_angles(x, positions, out):
    first, second = np.split(x.astype(f32), 2, axis=2)
    half = first.shape[2]
    frequencies = np.exp2(np.arange(half, dtype=f32) * f32(-np.log2(500000) / half))
    positions = (
        positions + (positions > 100000) if "late_positions_shifted" in FAULTS else positions
    )
    angles = positions.astype(np.float16 if "positions_in_16_bits" in FAULTS else f32)
    cos, sin = (each(angles[:, None, None].astype(f32) * frequencies) for each in (np.cos, np.sin))
    out[...] = np.concatenate([first * cos - second * sin, second * cos + first * sin], 2)
