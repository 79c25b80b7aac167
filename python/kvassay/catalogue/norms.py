"""RMS norms and layer norms, alone or fused with a residual, a gate or a cast."""

from typing import Any

import numpy as np

from .. import Choice, Float, In, InOut, Out, op
from ._dtypes import FLOATS

_FLOAT8_MAX = 448.0
_EPS = Float(1e-6, 1e-5)
_ROWS: dict[str, Any] = {
    "sizes": {"hidden": range(1, 16385)},
    "workloads": {"decode": {"tokens": 64}, "prefill": {"tokens": 2048}},
}
_PLAIN: dict[str, Any] = {
    "x": In("tokens hidden", FLOATS),
    "weight": In("hidden", like="x"),
    "eps": _EPS,
    "out": Out("tokens hidden", like="x"),
}
_WITH_RESIDUAL: dict[str, Any] = {
    "x": InOut("tokens hidden", FLOATS),
    "residual": InOut("tokens hidden", like="x"),
    "weight": In("hidden", like="x"),
    "eps": _EPS,
}


def normalised(x: Any, eps: float) -> Any:
    """Divides the last axis by its root mean square."""
    return x / np.sqrt((x * x).mean(axis=-1, keepdims=True) + eps)


@op(**_PLAIN, **_ROWS)
def rms_norm(x: Any, weight: Any, eps: float) -> Any:
    """Divides each row by its root mean square, and multiplies it by the weight."""
    return normalised(x, eps) * weight


@op(**_WITH_RESIDUAL, **_ROWS)
def fused_add_rms_norm(x: Any, residual: Any, weight: Any, eps: float) -> None:
    """Adds x to the residual, and replaces x by the RMS norm of that sum."""
    residual += x
    x[...] = normalised(residual, eps) * weight


@op(**_PLAIN, **_ROWS)
def gemma_rms_norm(x: Any, weight: Any, eps: float) -> Any:
    """An RMS norm that multiplies by one plus the weight."""
    return normalised(x, eps) * (1 + weight)


@op(**_WITH_RESIDUAL, **_ROWS)
def gemma_fused_add_rms_norm(x: Any, residual: Any, weight: Any, eps: float) -> None:
    """Adds x to the residual, and replaces x by that sum's RMS norm times one plus the weight."""
    residual += x
    x[...] = normalised(residual, eps) * (1 + weight)


@op(
    x=In("tokens hidden", FLOATS),
    weight=In("hidden", like="x"),
    scale=In("1", "float32", values=(0.002, 2.0)),
    eps=_EPS,
    out=Out("tokens hidden", "float8_e4m3fn"),
    **_ROWS,
)
def rms_norm_to_fp8(x: Any, weight: Any, scale: Any, eps: float) -> Any:
    """An RMS norm that is divided by a given scale and saturated to float8."""
    return np.clip(normalised(x, eps) * weight / scale, -_FLOAT8_MAX, _FLOAT8_MAX)


@op(
    q=InOut("tokens heads dim", FLOATS),
    k=InOut("tokens kv_heads dim", like="q"),
    q_weight=In("dim", like="q"),
    k_weight=In("dim", like="q"),
    eps=_EPS,
    sizes={"heads": range(1, 129), "kv_heads": range(1, 33), "dim": [64, 128, 256, 512, 1024]},
    workloads={"prefill": {"tokens": 2048, "heads": 32, "kv_heads": 8, "dim": 128}},
)
def qk_norm(q: Any, k: Any, q_weight: Any, k_weight: Any, eps: float) -> None:
    """Replaces each head of q and k by its RMS norm."""
    q[...] = normalised(q, eps) * q_weight
    k[...] = normalised(k, eps) * k_weight


@op(
    x=In("tokens hidden", FLOATS),
    weight=In("hidden", like="x"),
    bias=In("hidden", like="x", optional=True),
    eps=_EPS,
    out=Out("tokens hidden", like="x"),
    **_ROWS,
)
def layer_norm(x: Any, weight: Any, bias: Any, eps: float) -> Any:
    """Gives each row a mean of 0 and a variance of 1, and then applies the weight and the bias."""
    out = normalised(x - x.mean(axis=1, keepdims=True), eps) * weight
    return out if bias is None else out + bias


@op(
    x=In("tokens hidden", FLOATS),
    gate=In("tokens hidden", like="x"),
    weight=In("hidden", like="x"),
    eps=_EPS,
    norm_before_gate=Choice(True, False),
    out=Out("tokens hidden", like="x"),
    sizes={"groups": range(1, 9), "group_size": range(1, 2049), "hidden": "groups * group_size"},
    workloads={"prefill": {"tokens": 8192, "groups": 1, "group_size": 128}},
)
def gated_rms_norm(
    x: Any, gate: Any, weight: Any, eps: float, norm_before_gate: bool, groups: int, group_size: int
) -> Any:
    """An RMS norm of each group of columns, with the SiLU of a gate as a factor before or after."""
    factor = gate * np.exp(-np.logaddexp(0, -gate))
    grouped = (x if norm_before_gate else x * factor).reshape(len(x), groups, group_size)
    out = normalised(grouped, eps).reshape(x.shape) * weight
    return out * factor if norm_before_gate else out
