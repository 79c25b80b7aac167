"""All that it takes to test a kernel of your own: a declaration, a reference and the kernel."""

import numpy as np

import kvassay
from kvassay import Float, In, Out


@kvassay.op(
    x=In("tokens hidden", "float16|float32"),
    weight=In("hidden", like="x"),
    eps=Float(1e-6, 1e-5),
    out=Out("tokens hidden", like="x"),
    workloads={"decode": {"tokens": 64}, "prefill": {"tokens": 2048}},
)
def rms_norm(x, weight, eps):
    return x * weight / np.sqrt((x**2).mean(axis=1, keepdims=True) + eps)


@kvassay.kernel(rms_norm)
def fused(x, weight, eps, out):
    squares = np.einsum("th,th->t", x, x, dtype=np.float32)
    out[...] = x / np.sqrt(squares / x.shape[1] + eps)[:, None] * weight
