"""Routing tokens to experts, under the name and keywords of SGLang's `moe_fused_gate`."""

from typing import Any

from ._calls import launch
from ._frameworks import Tensor, counting_to, device_of, dtype_name, empty, functions_for
from ._gradients import refuse_gradients

__all__ = ["moe_fused_gate"]

_SCORINGS = ["sigmoid", "sqrtsoftplus", "softmax"]
_MOST_CHOSEN = 64
_BFLOAT16_NAN = 0x7FFF


def _route(arguments: dict[str, Any]) -> tuple[Tensor, Tensor]:
    refuse_gradients("moe_gate", arguments)
    scores, topk = arguments["scores"], arguments["topk"]
    # Any shape will do for a call that is about to be refused.
    shape = (scores.shape[0], topk) if scores.ndim == 2 and 0 < topk <= _MOST_CHOSEN else (0, 0)
    weights = arguments["topk_weights"] = empty(shape, "float32", device_of(scores))
    ids = arguments["topk_ids"] = empty(shape, "int32", device_of(scores))
    launch("moe_gate", arguments)
    return weights, ids


def _real_rows(rows: int, counts: Tensor) -> Tensor:
    """A column of flags. Each data-parallel rank has a share of the rows, real ones first."""
    counts = counts.reshape(-1, 1)
    ranks = counts.shape[0]
    if ranks == 0 or rows % ranks != 0:
        raise ValueError(f"{rows} rows do not split into {ranks} DP slots")
    return (counting_to(rows // ranks, like=counts) < counts).reshape(rows, 1)


def _pack(weights: Tensor, ids: Tensor, packed_out: Tensor) -> None:
    """Puts each id into the high half of a word, and its weight as a bfloat16 into the low half."""
    if dtype_name(packed_out) != "int32":
        raise AssertionError("packed_out must be int32")
    if tuple(packed_out.shape) != tuple(ids.shape):
        raise AssertionError("packed_out must be [M, topk]")
    # NumPy has no bfloat16, so the bits are rounded to the nearest even number here.
    bits = weights.view(ids.dtype)
    rounded = (bits + (0x7FFF + (bits >> 16 & 1))) >> 16 & 0xFFFF
    rounded = functions_for(ids).where(weights == weights, rounded, _BFLOAT16_NAN)
    packed_out[...] = ids << 16 | rounded


def moe_fused_gate(
    scores: Tensor,
    bias: Tensor | None,
    topk: int,
    scoring_func: str = "sigmoid",
    num_fused_shared_experts: int = 0,
    renormalize: bool = True,
    routed_scaling_factor: float | None = 1.0,
    apply_routed_scaling_factor_on_output: bool = False,
    moe_softcapping: float = 0.0,
    num_expert_group: int = 1,
    topk_group: int = 1,
    *,
    bias_alt: Tensor | None = None,
    input_ids: Tensor | None = None,
    bias_alt_token_id: int | None = None,
    num_token_non_padded: Tensor | None = None,
    dp_real_rows: Tensor | None = None,
    renormalize_epsilon: float = 0.0,
    packed_out: Tensor | None = None,
    sqrtsoftplus_log1p: bool = False,
) -> tuple[Tensor, Tensor]:
    """Gives each token's weights and expert ids, best first. Rows of padding get 0 and -1.

    The op does not know `input_ids`, `dp_real_rows`, `renormalize_epsilon` or `packed_out`, so each
    of them costs more launches. `sqrtsoftplus_log1p` chooses between two of SGLang's formulas for
    the same function, and is not read.
    """
    scoring_func = scoring_func.lower()
    if scoring_func not in _SCORINGS:
        raise AssertionError(f"Unknown scoring_func '{scoring_func}', must be one of {_SCORINGS}")
    if num_token_non_padded is not None and not hasattr(num_token_non_padded, "shape"):
        raise TypeError("num_token_non_padded must be a torch.Tensor")
    has_epsilon = renormalize and renormalize_epsilon > 0
    arguments = {
        "scores": scores,
        "bias": bias,
        "topk": topk,
        "scoring_func": scoring_func,
        "num_fused_shared_experts": num_fused_shared_experts,
        "renormalize": renormalize and not has_epsilon,
        "routed_scaling_factor": routed_scaling_factor,
        "apply_routed_scaling_factor_on_output": apply_routed_scaling_factor_on_output,
        "moe_softcapping": moe_softcapping,
        "num_expert_group": num_expert_group,
        "topk_group": topk_group,
        "num_token_non_padded": num_token_non_padded,
    }
    weights, ids = _route(arguments)
    if input_ids is not None:
        if bias is None or bias_alt is None or bias_alt_token_id is None:
            raise AssertionError("input_ids needs bias, bias_alt and bias_alt_token_id")
        if tuple(input_ids.shape) != (scores.shape[0],):
            raise AssertionError("input_ids must have one entry for each row of scores")
        other_weights, other_ids = _route({**arguments, "bias": bias_alt})
        where, is_other = functions_for(ids).where, (input_ids == bias_alt_token_id)[:, None]
        weights, ids = where(is_other, other_weights, weights), where(is_other, other_ids, ids)
    if has_epsilon:
        routed = weights[:, : topk - num_fused_shared_experts]
        scaled_by = routed_scaling_factor if apply_routed_scaling_factor_on_output else None
        routed /= routed.sum(1)[:, None] / (scaled_by or 1) + renormalize_epsilon
    if dp_real_rows is not None:
        where, is_real = functions_for(ids).where, _real_rows(ids.shape[0], dp_real_rows)
        weights, ids = where(is_real, weights, 0), where(is_real, ids, -1)
    if packed_out is not None:
        _pack(weights, ids, packed_out)
    return weights, ids
