"""The modulated norms of diffusion transformers, under SGLang's names and with its limits."""

from typing import Any

from ._calls import check, run
from ._frameworks import Tensor, empty_like

__all__ = ["fused_norm_scale_shift", "fused_scale_residual_norm_scale_shift"]


def _norm(x: Tensor, norm_type: str, **arguments: Any) -> Tensor:
    # The op refuses an index without a name, after the checks that SGLang makes first.
    chosen = norm_type if norm_type in ("layer", "rms") else -1
    out = empty_like(x)
    arguments.update(x=x, norm_type=chosen, limits="sglang", out=out)
    if norm_type == "rms" and arguments["bias"] is not None:
        # SGLang's RMS norm checks its bias and then leaves it out, whereas the op would add it.
        check("norm_scale_shift", arguments)
        arguments["bias"] = None
    run("norm_scale_shift", **arguments)
    return out


def fused_norm_scale_shift(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    scale: Tensor,
    shift: Tensor,
    norm_type: str,
    eps: float = 1e-5,
) -> Tensor:
    """Gives `norm(x) * (1 + scale) + shift`. Only a layer norm adds `bias`."""
    return _norm(x, norm_type, weight=weight, bias=bias, scale=scale, shift=shift, eps=eps)


def fused_scale_residual_norm_scale_shift(
    residual: Tensor,
    x: Tensor,
    gate: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    scale: Tensor,
    shift: Tensor,
    norm_type: str,
    eps: float = 1e-5,
) -> tuple[Tensor, Tensor]:
    """Gives the same of `residual + gate * x`, and that sum."""
    total = empty_like(x)
    summed = {"residual": residual, "gate": gate, "residual_out": total}
    out = _norm(x, norm_type, weight=weight, bias=bias, scale=scale, shift=shift, eps=eps, **summed)
    return out, total
