"""SGLang's norms."""

from typing import Any

from ... import Unsupported, kernel
from ...catalogue import norms
from .._sglang_import import is_newest_interface, ops
from .common import BFLOAT16, CUDA, POSITIVE, TRITON

# The server's layers return before they reach a norm if there are no tokens.
_SOME_TOKENS: dict[str, Any] = {"limits": {"tokens": POSITIVE}}
# A row takes a warp, a block of several warps, or two vectors for each thread.
_WIDTHS = {"hidden": [128, 768, 4096]}


@kernel(norms.rms_norm, **CUDA, **BFLOAT16, recompiles=_WIDTHS)
def rms_norm(x: Any, weight: Any, eps: float, out: Any) -> None:
    ops("layernorm.norm").rmsnorm(x, weight, out, eps)


@kernel(norms.fused_add_rms_norm, **CUDA, **BFLOAT16, recompiles={"hidden": [48, 2880, 8192]})
def fused_add_rms_norm(x: Any, residual: Any, weight: Any, eps: float) -> None:
    ops("layernorm.norm").fused_add_rmsnorm(x, residual, weight, eps)


@kernel(norms.rms_norm_to_fp8, **CUDA, **BFLOAT16, recompiles={"hidden": [2880]})
def rms_norm_to_fp8(x: Any, weight: Any, scale: Any, eps: float, out: Any) -> None:
    if not is_newest_interface():
        raise Unsupported("this release of SGLang has no rmsnorm_quant")
    ops("layernorm.norm").rmsnorm_quant(x, weight, scale, out, eps)


@kernel(norms.qk_norm, **CUDA, **BFLOAT16, **_SOME_TOKENS, recompiles={"dim": [64, 128, 512]})
def qk_norm(q: Any, k: Any, q_weight: Any, k_weight: Any, eps: float) -> None:
    ops("layernorm.norm").fused_inplace_qknorm(q, k, q_weight, k_weight, eps)


@kernel(norms.gemma_rms_norm, **CUDA, **BFLOAT16, recompiles={"hidden": [2560]})
def gemma_rms_norm(x: Any, weight: Any, eps: float) -> Any:
    norm = ops("layernorm.grouped_gemma_rmsnorm").grouped_gemma_rmsnorm
    return norm(x, weight, x.shape[1], eps)


@kernel(
    norms.rms_norm.renamed("rms_norm_triton"),
    **TRITON,
    **BFLOAT16,
    limits={"eps": (1e-6, 1e-6)},  # It is compiled in.
    recompiles={"hidden": [100, 2880]},
)
def rms_norm_triton(x: Any, weight: Any, eps: float) -> Any:
    return ops("layernorm.fused_rmsnorm").fused_rmsnorm(x, weight, eps)


@kernel(
    norms.gated_rms_norm,
    **TRITON,
    **BFLOAT16,
    **_SOME_TOKENS,
    recompiles={"group_size": [100, 128], "groups": [1, 4]},
)
def gated_rms_norm(
    x: Any, gate: Any, weight: Any, eps: float, norm_before_gate: bool, group_size: int
) -> Any:
    return ops("attention.fla.layernorm_gated").rms_norm_gated(
        x=x,
        weight=weight,
        bias=None,
        z=gate,
        eps=eps,
        group_size=group_size,
        norm_before_gate=norm_before_gate,
        is_rms_norm=True,
    )
